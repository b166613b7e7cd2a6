"""`coalmine demo`: a travel agent on a simulated provider, with two weeks behind it."""
