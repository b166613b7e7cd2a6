"""Production traffic for tests: a flight-booking conversation as spans, and a look at what was stored."""

import json
from datetime import UTC, datetime

from due_work import assemble
from spans import START, asks, chat, export, returns, says, span, tool, user

from coalmine.monitor.intake.spans import receive_otlp
from coalmine.store.alerting import alerts
from coalmine.store.runs import runs as stored_runs
from coalmine.store.traffic import flow

NOW = datetime.fromtimestamp(START / 1000 + 60, UTC)
REQUEST = "Book the cheaper flight from Denver to Boston."
FLIGHTS = [{"flight_id": "UA456", "price": 412.5}, {"flight_id": "AA123", "price": 189.0}]


def booking(trace=1, flight="AA123", request=REQUEST, at=0, root=None):
    """Three model calls, two tool calls and, last, the root."""
    search, book, found = f"search-{trace}", f"book-{trace}", json.dumps(FLIGHTS)
    talk = [
        user(request),
        asks(search, "search", origin="Denver"),
        returns(search, found),
        asks(book, "book", flight_id=flight),
        returns(book, "confirmed"),
        says(f"I booked {flight}."),
    ]
    steps = [
        (2, 10, 100, chat(talk[:1], talk[1])),
        (3, 100, 140, tool("search", search, {"origin": "Denver"}, found)),
        (4, 140, 300, chat(talk[:3], talk[3])),
        (5, 300, 320, tool("book", book, {"flight_id": flight}, "confirmed")),
        (6, 320, 490, chat(talk[:5], talk[5])),
        (1, 0, 500, root),
    ]
    return [span(number, at + start, at + end, values, trace=trace) for number, start, end, values in steps]


def send(monitor, *spans, **resource):
    return receive_otlp(monitor, json.dumps(export(*spans, resource=resource)).encode(), "traces", is_json=True)


def after(monitor, seconds, agent="travel"):
    """The agent's runs, once that much time has passed on the test's clock."""
    monitor.now.advance(seconds=seconds)
    assemble(monitor)
    return stored(monitor, agent)


def stored(monitor, agent="travel"):
    return list(stored_runs.scan(monitor.store, agent, "traffic"))


def counts(monitor, agent="travel"):
    with monitor.store.read() as tx:
        return flow.read_flow(tx, agent)


def raised(monitor):
    with monitor.store.read() as tx:
        return alerts.list_alerts(tx)
