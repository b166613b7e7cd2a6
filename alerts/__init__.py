"""Should someone be told, and what?

A `watch` takes the `round_values` of each round, passes them to `drift/` and to the plain `rules/`, and returns each
`change` that they found. `reach` says what a round with only some of the cases can show. `cause/` names the likeliest
cause. A change becomes an `alert`, alerts that began together form an `incident`, and `lifecycle` holds every
transition between their states. `wording` writes the `message`, and `channels/` sends it. Only `channels/` touches the
outside world; the rest are pure functions of values and `now`.
"""
