"""What may `coalmine.yaml` say, and how is it read?

`loading` reads the file, and checks it against `root`, the top level. `agent` has one agent's keys, with a section for
each built-in grader from `grader_sections`. `values` has the kinds of value that sections share, `params` the
arguments for a provider, and `schedule` says when something recurs. The docstring under each key is the user's
reference, and `descriptions` reads it for that and for the JSON Schema.
"""

from coalmine.core.durations import parse_duration

from .agent import AgentConfig, ModelAgentConfig, TrafficConfig
from .loading import find_config, load_config, parse_config
from .root import ChannelConfig, Config, Price, ProbeConfig, RedactConfig
from .schedule import Schedule
from .values import JudgeConfig

__all__ = [
    "AgentConfig",
    "ChannelConfig",
    "Config",
    "JudgeConfig",
    "ModelAgentConfig",
    "Price",
    "ProbeConfig",
    "RedactConfig",
    "Schedule",
    "TrafficConfig",
    "find_config",
    "load_config",
    "parse_config",
    "parse_duration",
]
