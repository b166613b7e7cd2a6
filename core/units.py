"""The units of metrics, and how a value in each is written."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Unit:
    """What a metric's values are measured in."""

    format: Callable[[float], str]
    is_amount: bool = False  # an amount has no upper bound; all other values lie between 0 and 1
    verb: str = "scored"  # as in "the run took 3 s"
    axis_prefix: str = ""
    axis_suffix: str = ""
    axis_divisor: float = 1  # a chart shows values divided by this


def _format_share(share: float) -> str:
    return f"{share:.1%}".replace(".0%", "%")


def _format_price(usd: float) -> str:
    """Write what one run costs, with three digits even if that is a fraction of a cent."""
    return f"${usd:,.2f}" if usd >= 1 or usd == 0 else f"${usd:#.3g}"


def _format_milliseconds(milliseconds: float) -> str:
    """Write a time in seconds however short it is, so that two times side by side never have different units."""
    digits = 1 if milliseconds >= 2000 else 2 if milliseconds >= 100 else 3
    return f"{milliseconds / 1000:,.{digits}f} s"


SHARE = Unit(_format_share)  # of runs: each run counts as 0 or 1
POINTS = Unit("{:.3f}".format)  # a mean of scores
DOLLARS = Unit(_format_price, is_amount=True, verb="cost", axis_prefix="$")
MILLISECONDS = Unit(_format_milliseconds, is_amount=True, verb="took", axis_suffix=" s", axis_divisor=1000)
TOKENS = Unit("{:,.0f} tokens".format, is_amount=True, verb="used")
CALLS = Unit("{:,.2f} calls".format, is_amount=True, verb="made")
CHARACTERS = Unit("{:,.0f} characters".format, is_amount=True, verb="answered with")
