"""Should someone be told, and what? Decisions take plain numbers and `now`."""
