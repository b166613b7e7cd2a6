"""`status` rehearses drops for seconds to write one line. Tests that are not about that line need fewer rehearsals."""

from unittest.mock import patch

from coalmine.monitor.canaries import plan


def plan_roughly():
    """Returns a context in which a plan rests on the fewest rehearsals."""
    return patch.dict(plan.EFFORT, dict.fromkeys(plan.EFFORT, 0))
