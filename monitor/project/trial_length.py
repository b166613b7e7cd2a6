"""How long a trial may take."""

from datetime import timedelta

from coalmine.evals.judge.criteria import list_rubrics

from .context import Monitor


def find_longest_trial(monitor: Monitor, agent: str) -> timedelta:
    """Return the longest that one trial may take, with all its turns and the verdicts on its criteria."""
    judge = monitor.config.resolve_judge(agent)
    turn, call = monitor.config.agents[agent].timeout, judge.timeout if judge else timedelta()
    lengths = (
        turn * case.most_turns + call * (case.most_turns - 1 - len(case.next_turns) + len(list_rubrics(case)))
        for case in monitor.load_cases(agent)
    )
    return max(lengths, default=turn)
