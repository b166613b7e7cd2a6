"""Conversations as model clients record them. Each format is read into the same events."""
