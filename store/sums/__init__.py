"""What do the runs add up to?

`rollups`, `counters` and `spending` are written in the transaction that stores the runs, so reading them costs the same
however many runs there are. `trends` reads the roll-ups by time, case and version, and `series` reads what charts need
beyond that. Where a span ends within an hour, both read the runs of that hour through `run_cells`.
"""
