"""How does `coalmine demo` get a travel agent with two weeks of history?

`live` prepares a folder, in which `project` writes an ordinary project. `history` runs the real monitor through the two
weeks of the `story` on a simulated clock, with `customers` as traffic. The `simulated_model` answers every call, and
knows from `travel` what an agent should do. `simulation` lets the dashboard follow that clock, so nobody waits for the
end. After that, `provider` serves the same model over HTTP for live rounds. With a real model there is no history and
no traffic.
"""
