import pickle
from dataclasses import asdict, replace

import pytest

from coalmine.core.run import AgentRun


def test_the_quick_ways_to_make_a_run_agree_with_the_dataclass():
    fields = {"task_id": "a", "cost_usd": 0.5, "scores": {"thumbs": 1.0}}
    quick, usual = AgentRun.from_fields(fields), AgentRun(**fields)
    assert asdict(quick) == asdict(usual)
    assert pickle.loads(pickle.dumps(quick)) == usual
    assert quick.replace(error="boom") == replace(usual, error="boom") == replace(quick, error="boom")
    assert (quick.replace(error="boom").status, quick.status) == ("error", "ok")
    assert quick.metadata is not AgentRun.from_fields(fields).metadata


def test_a_field_that_runs_do_not_have_is_refused():
    with pytest.raises(TypeError, match="no field cost"):
        AgentRun().replace(cost=1)
    with pytest.raises(TypeError, match="no field cost"):
        AgentRun.from_fields({"cost": 1})
