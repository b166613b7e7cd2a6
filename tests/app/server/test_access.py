import re
from html import unescape

import pytest
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient
from starlette.websockets import WebSocket, WebSocketDisconnect

from coalmine.app.server import access
from coalmine.app.server.access import check_listen, guard
from coalmine.app.server.login import COOKIE, LOGIN_SECONDS
from coalmine.core.errors import InputError

HOME = "127.0.0.1:8450"
WRITES = ["/api/v1/runs", "/v1/traces", "/v1/logs", "/v1/metrics", "/api/v1/litellm", "/api/public/otel/v1/traces"]
WRITES += ["/api/public/scores", "/api/public/ingestion"]
READS = ["/", "/metrics", "/api/v1/status", "/api/v1/runs", "/media/runs.csv", "/static/index.js", "/healthz/x"]
BROWSER = {"Accept": "text/html"}


async def anything(scope, receive, send):
    if scope["type"] == "websocket":
        socket = WebSocket(scope, receive, send)
        await socket.accept()
        await socket.close()
    else:
        await PlainTextResponse("inside")(scope, receive, send)


@pytest.fixture
def client(monkeypatch):
    def start(token="", ingest="", public_url=None):
        monkeypatch.setenv("COALMINE_TOKEN", token)
        monkeypatch.setenv("COALMINE_INGEST_TOKEN", ingest)
        return TestClient(guard(anything, public_url), base_url=f"http://{HOME}", follow_redirects=False)

    return start


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def opens_websocket(client, headers):
    try:
        with client.websocket_connect(f"ws://{HOME}/_stcore/stream", headers=dict(headers)):
            return True
    except WebSocketDisconnect:
        return False


def test_with_a_token_every_route_but_healthz_needs_it(client):
    web = client("open-sesame")
    for method, path in [("GET", path) for path in READS] + [("POST", path) for path in WRITES]:
        assert web.request(method, path).status_code == 401
        assert web.request(method, path, headers=bearer("open")).json() == {"error": "the token is wrong"}
        assert web.request(method, path, headers=bearer("open-sesame")).text == "inside"
    assert web.get("/healthz").text == "inside"
    assert not opens_websocket(web, {})
    assert opens_websocket(web, bearer("open-sesame"))


@pytest.mark.parametrize(
    "value", [b"Bearer", b"Bearer ", b"Bearer \xff", b"Basic !\xff", b"Basic Og==", b"open-sesame"]
)
def test_a_malformed_or_empty_authorization_is_refused(client, value):
    assert client("open-sesame").post("/api/v1/runs", headers={b"authorization": value}).status_code == 401


def test_the_ingest_token_only_writes_runs(client):
    web = client("open-sesame", "write-only")
    assert {web.post(path, headers=bearer("write-only")).text for path in WRITES} == {"inside"}
    assert web.post("/v1/traces", auth=("any", "write-only")).text == "inside"
    assert {web.get(path, headers=bearer("write-only")).status_code for path in READS} == {403}
    assert web.post("/_stcore/upload_file/x", headers=bearer("write-only")).status_code == 403
    assert web.post("/login", data={"token": "write-only"}).status_code == 401
    assert not opens_websocket(web, bearer("write-only"))


def test_an_ingest_token_alone_guards_writes(client):
    web = client(ingest="write-only")
    assert web.post("/api/v1/runs").status_code == 401
    assert web.post("/api/v1/runs", headers=bearer("write-only")).text == web.get("/").text == "inside"


def test_equal_tokens_are_refused(client):
    with pytest.raises(InputError, match="must differ"):
        client("same", "same")


def test_logging_in_leads_back_to_the_link_and_opens_the_dashboard(client):
    web = client("sésame")
    page = web.get("/incident?id=42&tz=Europe%2FBerlin", headers=BROWSER)
    target = unescape(re.search(r'name="next"[^>]* value="([^"]*)"', page.text)[1])

    assert "not the token" in web.post("/login", data={"token": "guess", "next": target}).text
    answer = web.post("/login", data={"token": "sésame ", "next": target})

    assert (answer.status_code, answer.headers["location"]) == (303, "/incident?id=42&tz=Europe%2FBerlin")
    assert "HttpOnly" in answer.headers["set-cookie"]
    assert web.get("/media/runs.csv").text == "inside"
    assert opens_websocket(web, {"Origin": f"http://{HOME}"})
    assert not opens_websocket(web, {"Origin": "http://127.0.0.1:3000"})
    assert web.post("/api/v1/runs", headers={"Origin": "http://127.0.0.1:3000"}).status_code == 403


@pytest.mark.parametrize(
    "target", ["//other.example", "https://other.example", "/\\other.example", "/\t/other.example"]
)
def test_logging_in_never_leads_to_another_site(client, target):
    location = client("t").post("/login", data={"token": "t", "next": target}).headers["location"]
    assert re.match(r"/[\w%]", location)


def test_the_login_page_shows_its_target_as_text_and_refuses_a_huge_form(client):
    web = client("t")
    assert "<script>" not in web.post("/login", data={"token": "x", "next": '"><script>'}).text
    assert web.post("/login", data={"token": "x" * 10**6}).status_code == 413


def test_a_login_outlives_a_restart_but_not_its_time_or_a_new_token(client, monkeypatch):
    cookie = client("first").post("/login", data={"token": "first"}).cookies[COOKIE]
    expiry, _, signature = cookie.partition(".")

    def status(token, value):
        return client(token).get("/", headers={"Cookie": f"{COOKIE}={value}"}).status_code

    assert status("first", cookie) == 200
    assert status("second", cookie) == status("first", f"9{expiry}.{signature}") == status("first", "x") == 401
    later = access.time.time() + LOGIN_SECONDS + 1
    monkeypatch.setattr(access.time, "time", lambda: later)
    assert status("first", cookie) == 401


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:3000"},
        {"Origin": "null"},
        {"Host": "rebound.example:8450"},
        {"Host": "rebound.example:8450", "Origin": "http://rebound.example:8450"},
        {"Host": "127.0.0.1.rebound.example"},
        {"Host": "[broken"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
    ],
)
def test_without_a_token_another_site_can_neither_read_nor_write(client, headers):
    web = client()
    assert web.get("/metrics", headers=headers).status_code == 403
    assert web.post("/api/v1/runs", headers=headers).status_code == 403
    assert not opens_websocket(web, headers)


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Host": "localhost:8450", "Origin": "http://localhost:8450"},
        {"Host": "[::1]:8450"},
        {"Host": "coalmine.example.com", "Origin": "https://coalmine.example.com"},
        {"Origin": "https://coalmine.example.com"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
    ],
)
def test_without_a_token_local_programs_the_public_url_and_followed_links_get_in(client, headers):
    answer = client(public_url="https://coalmine.example.com/").get("/", headers=headers)
    assert answer.text == "inside"
    assert answer.headers["Content-Security-Policy"].startswith("default-src 'self'")


def test_listening_beyond_loopback_needs_a_token(monkeypatch):
    monkeypatch.setenv("COALMINE_TOKEN", " ")
    monkeypatch.setenv("COALMINE_INGEST_TOKEN", "write-only")
    for host in ["127.0.0.1", "localhost", "::1"]:
        check_listen(host)
    for host in ["0.0.0.0", "::", "", "192.0.2.7", "monitor.example.com"]:
        with pytest.raises(InputError, match="COALMINE_TOKEN"):
            check_listen(host)
    monkeypatch.setenv("COALMINE_TOKEN", "open-sesame")
    check_listen("0.0.0.0")


def test_the_read_token_reads_the_api_and_can_do_nothing_else(client, monkeypatch):
    monkeypatch.setenv("COALMINE_READ_TOKEN", "reader")
    for site in (client("main", "ingest"), client()):
        for path in ("/api/v1/status", "/api/v1/runs", "/api/v1/runs/r1", "/api/v1/openapi.json", "/metrics"):
            assert site.get(path, headers=bearer("reader")).text == "inside"
        for path in (*WRITES, "/api/v1/alerts/a1/ack", "/api/v1/alerts/a1/accept", "/api/v1/alerts/a1/undo"):
            for method in ("POST", "PUT", "PATCH", "DELETE"):
                assert site.request(method, path, headers=bearer("reader")).status_code == 403
        assert site.get("/", headers=bearer("reader")).status_code == 403
        assert not opens_websocket(site, bearer("reader"))


def test_the_ingest_token_reads_nothing_of_the_api(client):
    site = client("main", "ingest")
    for path in ("runs", "runs/r1", "failures", "alerts", "incidents/i1", "versions", "openapi.json"):
        assert site.get(f"/api/v1/{path}", headers=bearer("ingest")).status_code == 403


def test_the_read_token_must_differ_from_the_others(client, monkeypatch):
    monkeypatch.setenv("COALMINE_READ_TOKEN", "same")
    with pytest.raises(InputError, match="COALMINE_READ_TOKEN must differ from COALMINE_INGEST_TOKEN"):
        client("main", "same")
