"""How are golden cases run?

`round` runs every case, has the round assessed, and runs cases again on suspicion. Under a canary budget, `trickle`
runs a few cases at a time instead, going by their `menus`. Either way `measuring` runs the round, and `dispatch` gives
its trials to workers if there are any. `batches` runs some of the trials in this process, through `agents`, and
`writer` takes the runs in as they finish. `gate` runs the same cases for CI, and compares them with a `gate_baseline`.

`plan` says how soon each kind of drop would page, with `page_times` from each `rehearsal` of all this with
simulated runs.
"""
