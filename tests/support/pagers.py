"""Mocks of PagerDuty's Events API v2 and of Slack's incoming webhooks, which refuse what the documented APIs refuse."""

import json
from datetime import datetime

from receivers import Receiver

ROUTING_KEY = "0123456789abcdef0123456789abcdef"
WEBHOOK_PATH = "/T0000000A/B0000000B/abcdefghijklmnopqrstuvwx"


class PagerDuty(Receiver):
    """`open` holds the summary of each open alert by its key. A trigger after a resolve opens the alert again."""

    def __init__(self):
        super().__init__()
        self.open = {}

    def answer(self, path, headers, body):
        if path != "/v2/enqueue":
            return 404, b""
        event = json.loads(body)
        if faults := list(_list_faults(event, len(body))):
            return 400, json.dumps({"status": "invalid event", "errors": faults}).encode()
        if event["event_action"] == "trigger":
            self.open.setdefault(event["dedup_key"], event["payload"]["summary"])
        elif event["event_action"] == "resolve":
            self.open.pop(event["dedup_key"], None)
        return 202, json.dumps({"status": "success", "dedup_key": event["dedup_key"]}).encode()


def _list_faults(event, size):
    payload = event.get("payload", {})
    holds = {
        "size": size <= 512 * 1024,
        "routing_key": event.get("routing_key") == ROUTING_KEY,
        "event_action": event.get("event_action") in ("trigger", "acknowledge", "resolve"),
        "dedup_key": 0 < len(event.get("dedup_key", "")) <= 255,
        "links": all("href" in link for link in event.get("links", ())),
        "images": all(image["src"].startswith("https://") for image in event.get("images", ())),
    }
    if event.get("event_action") == "trigger":
        holds |= {
            "summary": 0 < len(payload.get("summary", "")) <= 1024,
            "source": bool(payload.get("source")),
            "severity": payload.get("severity") in ("critical", "error", "warning", "info"),
            "timestamp": "timestamp" not in payload or datetime.fromisoformat(payload["timestamp"]),
        }
    return (name for name in holds if not holds[name])


class Slack(Receiver):
    """`posts` holds the text of each message. The first `busy` requests meet the rate limit."""

    def __init__(self):
        super().__init__()
        self.posts, self.busy, self.headers = [], 0, {"Retry-After": "1"}

    def answer(self, path, headers, body):
        if path != WEBHOOK_PATH:
            return 404, b"no_service"
        if self.busy:
            self.busy -= 1
            return 429, b"rate_limited"
        if not headers.get("Content-Type", "").startswith("application/json"):
            return 400, b"invalid_payload"
        message = json.loads(body)
        attachments = message.get("attachments", [])
        if len(attachments) > 100:
            return 400, b"too_many_attachments"
        parts = [message.get("text"), *(each.get(key) for each in attachments for key in ("title", "text"))]
        if not any(parts):
            return 400, b"no_text"
        self.posts.append("\n".join(filter(None, parts)))
        return 200, b"ok"
