"""What happened? All SQL lives here, and callers get domain values, not rows."""
