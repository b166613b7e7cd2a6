"""Acknowledging, silencing and accepting, and taking each back."""

import pytest
from on_call import OnCall
from receivers import Receiver

from coalmine.core.errors import InputError
from coalmine.monitor.alerting import actions, watches
from coalmine.monitor.views.status import read_status


@pytest.fixture
def team(make_monitor):
    with Receiver() as receiver:
        team = OnCall(make_monitor, receiver)
        team.live(8)
        yield team


def break_cases(team, *cases):
    team.broken = cases
    team.live(4)
    return team.alerts[-1].incident_id


def silence(team, id):
    actions.silence(team.monitor, id, actions.parse_end_of_silence("1w", team.clock.time))


def test_a_silence_ends_with_an_accept_so_the_next_fault_pages(team):
    id = break_cases(team, 0, 1)
    silence(team, id)
    actions.accept(team.monitor, id)
    team.live(8)
    team.broken = (0, 1, 2, 3)
    [page] = team.live(4)
    assert page.startswith("travel: pass rate fell")
    assert [alert.silenced_until for alert in team.alerts] == [team.alerts[0].accepted_at, None]


def test_an_outage_cannot_be_accepted(team):
    team.down = True
    team.live(3)
    with pytest.raises(InputError, match="an outage cannot become normal"):
        actions.accept(team.monitor, team.alerts[0].incident_id)
    team.live(2)
    assert read_status(team.monitor).agents[0].state == "firing"


def test_an_ack_and_a_silence_are_undone_one_by_one(team):
    id = break_cases(team, 0, 1)
    actions.acknowledge(team.monitor, id)
    silence(team, id)
    [alert] = actions.undo(team.monitor, id, "silence")
    assert (alert.silenced_until, bool(alert.acknowledged_at), team.wait(hours=5)) == (None, True, [])
    actions.undo(team.monitor, id)
    assert team.wait(minutes=1)[0].startswith("Still firing")
    with pytest.raises(InputError, match="nothing to undo"):
        actions.undo(team.monitor, id)


def test_undoing_an_inherited_silence_sends_the_page_that_it_held_back(team):
    silence(team, break_cases(team, 0, 1))
    team.broken = ()
    team.live(8)
    team.broken = (2, 3)
    assert team.live(4) == []
    actions.undo(team.monitor, team.alerts[-1].id)
    assert team.heard()[0].startswith("travel: pass rate fell")
    assert not any(alert.silenced_until for alert in team.alerts)


def test_an_accept_is_undone_with_its_baseline_even_after_a_restart(team):
    id = break_cases(team, 0, 1)
    actions.accept(team.monitor, id)
    team.live(6)
    team.restart()
    actions.undo(team.monitor, id)
    assert team.heard()[0].startswith("Update: travel: pass rate fell")
    assert team.live(3) == []
    [status] = read_status(team.monitor).agents
    assert (status.state, status.sources[0].metrics[0].baseline) == ("firing", pytest.approx(1, abs=0.05))
    with team.monitor.store.read() as tx:
        assert watches.read_progress(tx, "travel").accepted == []
    team.broken = ()
    assert team.live(8)[0].startswith("Resolved: ")


def test_an_accept_stays_while_a_later_alert_rests_on_it(team):
    first = break_cases(team, 0, 1)
    actions.accept(team.monitor, first)
    team.live(8)
    break_cases(team, 0, 1, 2, 3)
    with pytest.raises(InputError, match="can no longer be undone"):
        actions.undo(team.monitor, first)
    assert [alert.state for alert in team.alerts] == ["resolved", "firing"]
