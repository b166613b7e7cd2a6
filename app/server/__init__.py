"""The HTTP server: ingest, metrics, health and the dashboard on one port."""
