"""Growing a random program, one operator at a time."""
