"""From runs to a verdict, and to the identity that every later step must preserve."""
