"""Tiny fixed requests, sent straight to a model, that show when the endpoint behind its name has changed."""
