"""A running Coalmine, used through every door, keeps its keys and contacts only what its config names."""

import ast
from types import SimpleNamespace

import httpx
import pytest
from deployment import BreakableAgent
from playwright.sync_api import sync_playwright
from programs import coalmine, free_port, program, serving, wait_for
from provider import Provider, Reply
from receivers import Receiver

pytestmark = pytest.mark.long

NAMES = "COALMINE_TOKEN COALMINE_INGEST_TOKEN JUDGE_KEY PROBE_KEY MODEL_KEY AGENT_HEADER HOOK CHAT HEARTBEAT"
KEYS = {name: f"hush{number}Zq7vLm2Xw9" for number, name in enumerate(NAMES.split())}

# Loaded by every Python process that Coalmine starts. It also keeps a fault from reaching beyond this machine.
SOCKET_WATCH = """
import os, sys

def watch(event, args):
    if event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        address = args[1][:2]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        address = (args[0], None)
    else:
        return
    with open(os.environ["SOCKET_LOG"], "a") as log:
        print(repr(address), file=log)
    if address[0] != "127.0.0.1":
        raise OSError("not on loopback")

sys.addaudithook(watch)
"""


def refuse_and_quote_the_key(request):
    return Reply(f"Incorrect API key provided: {request.headers['authorization'].split()[-1]}", status=401)


@pytest.fixture(scope="module")
def used(tmp_path_factory):
    folder, watch, dead_port = tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("watch"), free_port()
    (watch / "sitecustomize.py").write_text(SOCKET_WATCH)
    env = KEYS | {"PYTHONPATH": str(watch), "SOCKET_LOG": str(watch / "sockets")}
    with BreakableAgent() as agent, Receiver() as hook, Provider('{"score": 1, "reason": "Fine."}') as provider:
        model = {"name": "openai/gpt-4o", "api_base": provider.url, "api_key": "${MODEL_KEY}"}
        agent.write_project(
            folder,
            agent={"headers": {"X-Key": "${AGENT_HEADER}"}},
            others={"looped": {"model": model, "golden": "golden.yaml", "schedule": "2s"}},
            judge={"model": "openai/gpt-4o-mini", "api_base": provider.url, "api_key": "${JUDGE_KEY}"},
            probes=[{"model": "openai/gpt-4o", "api_base": provider.url, "api_key": "${PROBE_KEY}", "schedule": "2s"}],
            notify=[{"webhook": hook.url + "/${HOOK}"}, {"apprise": f"json://127.0.0.1:{dead_port}/${{CHAT}}"}],
            heartbeat_url=hook.url + "/${HEARTBEAT}",
        )

        def keys_seen(since=0):
            return {request.headers["authorization"].split()[-1] for request in provider.requests[since:]}

        def find_page():  # a notice, such as that of a model's retirement, may come first
            return next((each for each in hook.received if each["commonLabels"]["severity"] == "page"), None)

        model_keys = {KEYS[name] for name in ("JUDGE_KEY", "PROBE_KEY", "MODEL_KEY")}
        with serving(folder, env=env, fresh=True) as server:
            wait_for(lambda: keys_seen() == model_keys, "the agent, the judge and the probe to call the provider")
            agent.broken, provider.script, answered = True, [refuse_and_quote_the_key], len(provider.requests)
            wait_for(lambda: keys_seen(answered) == model_keys and find_page(), "refusals and a page")
            wait_for(lambda: f"/{KEYS['HEARTBEAT']}" in hook.requests, "a heartbeat")
            shown = _call_every_route(server.url)
            browsed = _follow_in_a_browser(find_page()["externalURL"])
            server.terminate()
            server.wait(120)
        for command in (["alerts", "test"], ["status", "--json"], ["export"]):
            result = coalmine(folder, *command, env=env, fresh=True)
            shown[" ".join(command)] = result.stdout + result.stderr
    return SimpleNamespace(
        shown=shown | {"messages": str(hook.received), "dashboard": browsed.text},
        written={file.name: file.read_bytes().decode("latin-1") for file in folder.iterdir() if file.is_file()},
        contacted={ast.literal_eval(line) for line in (watch / "sockets").read_text().splitlines()},
        named={("127.0.0.1", port) for port in (agent.port, hook.port, provider.server_port, dead_port)},
        browsed=browsed,
        url=server.url,
    )


def _call_every_route(url):
    shown = {}
    for token in ("COALMINE_TOKEN", "COALMINE_INGEST_TOKEN", "JUDGE_KEY"):
        with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {KEYS[token]}"}, timeout=60) as client:
            answers = [client.get(path) for path in ("/healthz", "/metrics", "/api/v1/status", "/api/v1/nothing")]
            answers.append(client.post("/api/v1/runs", json={"agent": "travel", "final_answer": "Done."}))
            for path in ("/api/v1/runs", "/v1/traces", "/v1/logs", "/api/v1/litellm", "/login"):
                answers.append(client.post(path, content="{broken", headers={"Content-Type": "application/json"}))
        shown[token] = "".join(f"{answer.headers}{answer.text}" for answer in answers)
    return shown


def _follow_in_a_browser(link):
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program("chromium")) as browser:
        page = browser.new_page()
        page.set_default_timeout(120_000)
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(link)
        page.get_by_label("Token").fill(KEYS["COALMINE_TOKEN"])
        page.get_by_role("button", name="Log in").click()
        page.get_by_role("button", name="Acknowledge").wait_for()
        return SimpleNamespace(link=link, landed=page.url, text=page.content(), requested=requested)


def test_no_key_reaches_a_log_the_database_a_page_a_message_or_a_command(used):
    everything = used.shown | used.written
    assert "Incorrect API key provided" in used.shown["export"]
    assert "coalmine_score" in used.shown["COALMINE_TOKEN"]
    assert "coalmine.db" in used.written
    assert [(place, name) for place, text in everything.items() for name, key in KEYS.items() if key in text] == []


def test_only_what_the_config_names_is_contacted(used):
    assert used.contacted - {("127.0.0.1", None)} == used.named
    assert [url for url in used.browsed.requested if not url.startswith((used.url, "blob:", "data:"))] == []


def test_an_alerts_link_leads_through_the_login_to_its_incident(used):
    assert used.browsed.landed.startswith(used.browsed.link.partition("?")[0])
    assert used.browsed.link.partition("?")[2] in used.browsed.landed
