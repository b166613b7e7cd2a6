"""Where do runs come from? Agents, files, traces and probes."""
