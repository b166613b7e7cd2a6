"""Doing the jobs that `serve` would start, in this thread, so that a test knows when they are done."""

from coalmine.monitor.intake.assembly import assemble_batch, list_agents_to_assemble
from coalmine.monitor.scheduling.agent_tasks import do_job, list_lookouts


def assemble(monitor):
    while agents := list_agents_to_assemble(monitor):
        for agent in agents:
            assemble_batch(monitor, agent)


def do_agent_tasks(monitor):
    for lookout in list_lookouts(monitor):
        for lot in lookout.list_lots(monitor):
            do_job(monitor, lookout.task, lot)
