"""One file for each command. They import the rest of Coalmine only when run, which keeps `--help` quick."""
