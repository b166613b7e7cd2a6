"""What does one project consist of, once its config is read?

`context` holds the `Monitor`: the config, the store, the clock and the model provider. Through it come the project's
`golden` cases, its `graders` under their `deadline`, its `redaction`, and its `prices`, which looks up the
`model_names` of each call in the `price_list`. That and `retirement_dates` come from litellm's `model_list`. `models`
is the one module that calls litellm, and `translation` maps values to and from it. `leases` and `slots` let several
processes on one database do each piece of work once.
"""
