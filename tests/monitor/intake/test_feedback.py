from itertools import permutations

import pytest
from recount import assert_sums_match
from traffic import raised, stored

from coalmine.core.run import AgentRun
from coalmine.monitor.commands.history import import_runs
from coalmine.monitor.intake.records import Receipt, ingest
from coalmine.monitor.intake.retention import prune
from coalmine.monitor.views.gauges import GaugeReader
from coalmine.store.alerting import anchors

RUN = AgentRun(id="r1", input="Hi", final_answer="Hello.", scores={"own": 1.0})
THUMB, LABEL = AgentRun(id="r1", scores={"thumb": 0.0}), AgentRun(id="r1", label="fail")


@pytest.mark.parametrize("order", list(permutations([RUN, THUMB, LABEL])))
@pytest.mark.parametrize("take_in", [ingest, import_runs])
@pytest.mark.parametrize("size", [1, 3])
def test_a_run_and_its_feedback_are_joined_in_any_order(make_monitor, order, take_in, size):
    monitor = make_monitor()
    for start in range(0, 3, size):
        take_in(monitor, order[start : start + size])
    (run,) = assert_sums_match(monitor.store, "travel", "traffic")
    assert (run.final_answer, run.scores, run.label) == ("Hello.", {"own": 1, "thumb": 0}, "fail")
    with monitor.store.read() as tx:
        assert [(anchor.id, anchor.label) for anchor in anchors.list_anchors(tx, "travel")] == [("r1", "fail")]


def test_feedback_alone_is_no_run_and_its_loss_is_told(make_monitor, clock, database):
    monitor = make_monitor(database=database)
    stamped = AgentRun(id="r2", started_at=clock(), scores={"thumb": 1.0}, metadata={"comment": "good"})
    assert ingest(monitor, [THUMB, stamped]) == Receipt(waiting=2)
    clock.advance(days=6)
    prune(monitor)
    assert (stored(monitor), raised(monitor), GaugeReader(monitor).read().queues["feedback"]) == ([], [], 2)
    clock.advance(days=1)
    prune(monitor)
    assert GaugeReader(monitor).read().get_counts("unassessed")["travel", "", "no_run"] == 2
    assert "their runs never came" in raised(monitor)[0].summary


def test_feedback_without_an_id_is_refused(make_monitor):
    assert ingest(make_monitor(), [AgentRun(scores={"thumb": 1.0})]).refused == ["feedback needs the `id` of its run"]


def test_a_record_of_scores_is_a_run_if_it_names_its_source_and_start(make_monitor, clock):
    run = AgentRun(source="traffic", started_at=clock(), scores={"reward": 1.0})
    assert ingest(make_monitor(), [run]) == Receipt(stored=1)
