"""Which cases should run, with so little money?

`menu` knows what a run of each case costs, and how much it tells. `purse` holds the money of a canary budget, and
`choice` decides what each tick and each burst runs.
"""
