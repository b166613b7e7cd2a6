from itertools import product

from coalmine.collectors.transcripts.messages import read_message
from coalmine.collectors.transcripts.plain import read_plain_message

ROLES = ("system", "user", "assistant", "tool", "User", "model", None, ["user"])
VALUES = ("", " book ", "[]", 7, None, {"error": "x"}, [{"type": "text", "text": "hi"}])


def list_messages():
    parts = [{"type": "text", key: value} for key in ("content", "text") for value in VALUES]
    for call_id, value in product(VALUES, VALUES):
        parts += [{"type": "tool_call_response", "id": call_id, key: value} for key in ("response", "result")]
        parts += [{"type": "tool_call", "id": call_id, "name": name, "arguments": value} for name in VALUES]
    parts += [part | extra for part in parts for extra in ({"thought": True}, {"is_error": True})]
    bodies = [{"parts": [part]} for part in parts] + [{key: it} for key in ("content", "parts") for it in VALUES]
    return [{"role": role, **body} for role in ROLES for body in bodies]


def test_a_plain_message_gives_what_the_readers_of_all_formats_give():
    taken = [(message, event) for message in list_messages() if (event := read_plain_message(message))]
    assert {type(event).__name__ for _, event in taken} == {"Said", "Call", "CallResult"}
    for message, event in taken:
        assert [event] == read_message(message), message
