import httpx
import pytest
from deployment import BreakableAgent, alertmanager
from programs import free_port, serving, wait_for
from receivers import Mailbox, Receiver

pytestmark = pytest.mark.long


def test_a_page_arrives_although_its_receivers_were_down_and_the_monitor_was_killed(tmp_path):
    alertmanager_port, mailbox = free_port(), Mailbox(free_port())
    channels = [{"alertmanager": f"http://127.0.0.1:{alertmanager_port}"}, {"apprise": mailbox.url}]
    with BreakableAgent() as agent, Receiver() as hook:
        agent.write_project(tmp_path, notify=[channel | {"severities": ["page"]} for channel in channels])
        agent.broken = True
        with serving(tmp_path) as first:

            def both_have_failed():
                lines = httpx.get(f"{first.url}/metrics", timeout=60).text.splitlines()
                counts = [float(line.split()[-1]) for line in lines if line.startswith("coalmine_delivery_failures")]
                return len(counts) == 2 and all(counts)

            wait_for(both_have_failed, "a try on each channel")
            first.kill()

        with alertmanager(tmp_path, alertmanager_port, hook.url), mailbox, serving(tmp_path):
            wait_for(lambda: hook.received and mailbox.received, "the page")
            agent.broken = False
            wait_for(lambda: hook.received[-1]["status"] == "resolved" and mailbox.received[1:], "the all-clear")

    page, all_clear = mailbox.received
    assert page["Subject"].startswith("travel: score")
    assert "resolved" in all_clear["Subject"].lower()
    assert [payload["status"] for payload in hook.received] == ["firing", "resolved"]
    assert set(hook.requests) == {"/pages"}
    assert hook.received[0]["commonAnnotations"]["summary"] == page["Subject"]
    assert hook.received[0]["alerts"][0]["generatorURL"] in page.get_content()
