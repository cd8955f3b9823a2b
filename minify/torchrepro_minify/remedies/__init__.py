"""Changes to the user's files that might cure a fault, and the patch that they make. Nothing here runs anything."""
