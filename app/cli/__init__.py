"""The `coalmine` command."""
