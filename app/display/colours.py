"""What each colour of a chart means. All can be told apart without red-green vision, on white and on black."""

from coalmine.core.metrics import METRICS, find_metric

BLUE = "#2775c9"
SKY = "#56b8e0"
PURPLE = "#bd6bb0"
SLATE = "#7183a0"
VERMILION = "#e0561b"
AMBER = "#dba01c"
GREY = "#8a94a3"

_OWN_COLOURS = {"score": SKY, "judge": PURPLE, "judge_agreement": PURPLE, "kappa": PURPLE}
PURPOSES = {"agent": SLATE, "judge": PURPLE, "probe": AMBER, "simulated_user": SKY}
PARTS = (BLUE, AMBER, PURPLE, SKY, VERMILION, "#1f9e7a")  # of a whole, such as the models in a cost
MARKS = {"commit": GREY, "model": AMBER}
INCIDENT = VERMILION
# Passing fades into the page, light or dark, and failing stands out from it.
PASSING = [(0.0, "rgba(214,69,10,1)"), (0.85, "rgba(240,150,80,0.55)"), (1.0, "rgba(39,117,201,0.22)")]


def choose_colour(name: str) -> str:
    """Return a metric's colour: its own if it has one, else that of amounts, of failures or of successes."""
    metric = find_metric(name)
    if name in _OWN_COLOURS:
        return _OWN_COLOURS[name]
    if metric.unit.is_amount:
        return SLATE
    return VERMILION if metric.lower_is_better else BLUE


def list_metric_colours() -> dict[str, str]:
    """Return the colour of each metric that a legend may name."""
    return {name: choose_colour(name) for name in (*METRICS, *_OWN_COLOURS)}


def fade(colour: str, opacity: float) -> str:
    """Return a hex colour as `rgba()` with this opacity."""
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"
