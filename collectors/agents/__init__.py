"""The four kinds of agent that canaries are sent to."""
