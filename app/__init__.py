"""How people and programs reach Coalmine. Thin: no decisions, no SQL."""
