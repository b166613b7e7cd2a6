"""Traces: spans, log records and proxy entries, and the runs that they add up to."""
