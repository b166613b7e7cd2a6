"""What do the dashboard, the API, the report and /metrics show?

Each file reads the store and returns plain values. A `view` says which runs are looked at, and `timeline` gives their
metrics over time. `now`, `incident`, `cases`, `versions`, `cost`, `judge` and `runs` each serve one page of the
dashboard, with the help of `incident_list`, `case_states`, `cost_splits` and `transcript`. `status` serves the command
and its route, `gauges` serves /metrics, and `week` and `week_in_brief` serve the weekly report. `failures` serves its
page, command and route. `incident_json` and `version_json` serve the API, and `lookup` reads what people and programs
ask for.
"""
