"""Which troubles are plain enough to need no baseline?

The rules are independent of each other. `outage` finds an agent that is down, `limits` applies the user's floors,
ceilings and cost cap, `missing_data` finds traffic or grades that have stopped, `backlog` finds late runs that must be
assessed apart, and `served_models` finds a new model behind an old name.
"""
