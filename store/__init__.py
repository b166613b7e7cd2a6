"""What happened?

All SQL is here, and callers get values, not rows. `database` opens SQLite or PostgreSQL and gives out transactions,
after `migrate` has brought the `tables/` up to date with the scripts in `migrations/`. `sql` hides the differences
between the two databases, `many_rows` inserts quickly into either, and `copy` moves an installation from one to
another. `runs/` stores runs and their rounds, and adds them to `sums/` in the same transaction. `traffic/` holds work
that waits, and `alerting/` holds alerts, messages and the evidence about models and the judge. Processes coordinate
through `checkpoints`, `leases` and `jobs`.
"""
