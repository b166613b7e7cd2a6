"""A scriptable model provider on loopback that speaks OpenAI's chat format.

with Provider("first answer", Reply(status=429), lambda request: "every later answer") as provider:
    config = {"model": "openai/gpt-4o", "api_base": provider.url}
    ...
    assert provider.requests[0].body["temperature"] == 0
"""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    path: str
    headers: dict  # names in lower case
    body: dict

    @property
    def messages(self):
        return self.body["messages"]


@dataclass
class Reply:
    text: str | None = None  # with a status of 400 or more, the error's message
    calls: list = field(default_factory=list)  # (tool's name, arguments as a dict or as raw text)
    model: str | None = None  # the served model; by default the requested one
    fingerprint: str | None = None
    usage: dict | None = field(default_factory=lambda: {"prompt_tokens": 100, "completion_tokens": 10})
    logprobs: dict | None = None  # of the first token: {token: logprob}
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0  # seconds before the answer starts
    trickle: float = 0  # seconds between its bytes
    body: dict | None = None  # sent as it is, in place of a chat completion


class Provider(ThreadingHTTPServer):
    """Answers with its script in order, and repeats the last entry.

    An entry is a text, a `Reply`, or a function from the `Request` to either. `script` may be replaced at any time.
    """

    request_queue_size = 256

    def __init__(self, *script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = list(script) or ["ok"]
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.closing = threading.Event()
        self._lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            entry = self.script.pop(0) if len(self.script) > 1 else self.script[0]
            number = len(self.requests)
        reply = entry(request) if callable(entry) else entry
        reply = Reply(reply) if isinstance(reply, str) else reply
        return reply, reply.body or _body(reply, request, number)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply, body = self.server.answer(Request(self.path, {k.lower(): v for k, v in self.headers.items()}, sent))
        data = json.dumps(body).encode()
        self.server.closing.wait(reply.delay)
        with suppress(ConnectionError):  # the caller gave up
            self.send_response(reply.status)
            for name, value in {
                "Content-Type": "application/json",
                "Content-Length": len(data),
                **reply.headers,
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            step = 1 if reply.trickle else len(data)
            for start in range(0, len(data), step):
                self.wfile.write(data[start : start + step])
                self.server.closing.wait(reply.trickle)

    def log_message(self, *_):
        pass


def _body(reply, request, number):
    if reply.status >= 400:
        return {"error": {"message": reply.text or "scripted failure", "type": "error", "code": None}}
    message = {"role": "assistant", "content": reply.text}
    if reply.calls:
        message["tool_calls"] = [
            {
                "id": f"call_{number}_{index}",
                "type": "function",
                "function": {"name": name, "arguments": args if isinstance(args, str) else json.dumps(args)},
            }
            for index, (name, args) in enumerate(reply.calls)
        ]
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if reply.calls else "stop"}
    if reply.logprobs:
        top = [{"token": token, "logprob": logprob, "bytes": None} for token, logprob in reply.logprobs.items()]
        choice["logprobs"] = {"content": [{**top[0], "top_logprobs": top}]}
    body = {
        "id": f"chatcmpl-{number}",
        "object": "chat.completion",
        "created": 1_800_000_000,
        "model": request.body.get("model") if reply.model is None else reply.model,
        "system_fingerprint": reply.fingerprint,
        "choices": [choice],
    }
    if reply.usage:
        body["usage"] = {"total_tokens": reply.usage["prompt_tokens"] + reply.usage["completion_tokens"], **reply.usage}
    return body
