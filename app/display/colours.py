"""What each colour of a chart means. All can be told apart without red-green vision, on white and on black."""

BLUE, SKY, PURPLE, SLATE, VERMILION, AMBER, GREY = (
    "#2775c9",
    "#56b8e0",
    "#bd6bb0",
    "#7183a0",
    "#e0561b",
    "#dba01c",
    "#8a94a3",
)

METRICS = {
    "pass_rate": BLUE,
    "score": SKY,
    **dict.fromkeys(["judge", "judge_agreement", "kappa"], PURPLE),
    **dict.fromkeys(["cost", "latency"], SLATE),
    **dict.fromkeys(["timeouts", "errors"], VERMILION),
}
PURPOSES = {"agent": SLATE, "judge": PURPLE, "probe": AMBER}
MARKS = {"commit": GREY, "model": AMBER}
INCIDENT = VERMILION
# Passing fades into the page, light or dark, and failing stands out from it.
PASSING = [(0.0, "rgba(214,69,10,1)"), (0.85, "rgba(240,150,80,0.55)"), (1.0, "rgba(39,117,201,0.22)")]


def of_metric(metric: str) -> str:
    return METRICS.get(metric, BLUE)


def faint(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"
