"""Receivers of messages on loopback: an HTTP server that stands in for a webhook, Slack or PagerDuty, and real SMTP."""

import email
import email.policy
import json
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from coalmine.alerts.alert import Alert
from coalmine.alerts.message import Message

FIRED = datetime(2026, 12, 1, 9, tzinfo=UTC)


def an_alert(**changes):
    fields = {"id": "a1", "incident_id": "i1", "agent": "travel", "source": "canary", "metric": "pass_rate"}
    fields |= {"severity": "page", "onset_at": FIRED, "fired_at": FIRED, "summary": "pass rate fell"}
    return Alert(**fields | changes)


def a_message(**changes):
    fields = {"key": "i1", "severity": "page", "state": "firing", "title": "travel: pass rate fell from 97% to 60%"}
    fields |= {"body": "30 runs", "links": {"Dashboard": "https://coalmine.example.com/incident?id=i1"}}
    return Message(**fields | {"alerts": (an_alert(),)} | changes)


class Receiver:
    """Answers with `status` and `headers`. `received` holds the JSON bodies it accepted; `requests`, every path."""

    def __init__(self, port=0):
        self.status, self.headers = 200, {}
        self.received, self.requests = [], []
        self.answering = threading.Event()  # clear it, and requests hang
        self.answering.set()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                receiver.requests.append(self.path)
                receiver.answering.wait()
                status, answer = receiver.answer(self.path, self.headers, body)
                if status < 300 and body:
                    receiver.received.append(json.loads(body))
                self.send_response(status)
                for name, value in {"Content-Length": str(len(answer)), **receiver.headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(answer)

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
        self._server.handle_error = lambda *_: None  # a sender that hung up
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"

    def answer(self, path, headers, body):
        return self.status, b"ok"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()


class Mailbox:
    def __init__(self, port):
        self.received = []
        self.port = port
        self.url = f"mailto://127.0.0.1:{port}?from=coalmine@example.com&to=oncall@example.com"
        self._controller = Controller(self, "127.0.0.1", port, server_hostname="localhost", ready_timeout=60)

    async def handle_DATA(self, server, session, envelope):
        self.recipients = envelope.rcpt_tos
        self.received.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()
