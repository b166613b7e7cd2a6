"""The project that `coalmine init` writes."""
