"""One script for each format of the database, named `REVISION_what.py`."""
