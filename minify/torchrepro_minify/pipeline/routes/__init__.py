"""Where a first candidate comes from. The engine picks a route, and falls to the next when it does not verify."""
