"""The one module that talks to litellm. It imports litellm at the first call, since that takes seconds."""

import asyncio
import os
import threading
import time
from collections import defaultdict
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from coalmine.collectors.agents.shortage import find_shortage
from coalmine.collectors.files.json_values import decode_json
from coalmine.collectors.model_calls import ModelError, ModelReply, ModelRequest
from coalmine.core.fingerprint import fingerprint

from .prices import Prices
from .translation.arguments import Adaptation, build_arguments, find_adaptations
from .translation.errors import describe_error, is_blocked, translate_error
from .translation.replies import read_response

# Without these, litellm fetches price lists, header lists and tokenizers, and loads `.env`.
_OFFLINE = {
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",
}
# What the user had in those variables, or None where one was unset. It is empty until litellm is imported.
_users_settings: dict[str, str | None] = {}

ATTEMPTS = 4  # of a rate-limited call; nothing else is retried, so that failures stay visible
LONGEST_PAUSE = 900.0
# litellm spends about 14 ms of CPU on a call. In a burst, that would be reported as the model's latency.
PACE = 0.02

_importing = threading.Lock()
# Where the call under way keeps the provider's own body. litellm hands that only to its loggers.
_body: ContextVar[dict[str, Any]] = ContextVar("body")


@dataclass
class _Endpoint:
    """The rate limit of one model at one address."""

    paused_until: float = 0.0

    def pause(self, seconds: float) -> None:
        """Hold back every call to this endpoint. A longer pause that is already set stays."""
        self.paused_until = max(self.paused_until, time.monotonic() + min(seconds, LONGEST_PAUSE))


class Models:
    """Calls language models. It is a `Complete` that any number of threads may call at once."""

    def __init__(self, prices: Prices | None = None) -> None:
        self._prices = prices or Prices()
        # Only the event loop's thread touches these.
        self._endpoints: dict[tuple[str | None, str], _Endpoint] = {}
        self._adaptations: dict[str, set[Adaptation]] = defaultdict(set)
        self._next_start = 0.0

    def __call__(self, request: ModelRequest) -> ModelReply:
        litellm, loop = load_litellm()
        return asyncio.run_coroutine_threadsafe(self._complete(litellm, request), loop).result()

    async def _complete(self, litellm: Any, request: ModelRequest) -> ModelReply:
        """Make one call, waiting out rate limits and adapting refused arguments until its deadline."""
        endpoint = self._endpoints.setdefault((request.api_base, request.model), _Endpoint())
        # What a model refuses depends on the params: Claude takes a temperature, but not while it thinks.
        adaptations = self._adaptations[fingerprint([request.api_base, request.model, request.params])]
        await self._await_start()
        deadline = time.monotonic() + request.timeout
        held_up = False
        limited = 0  # how many of this call's attempts met the rate limit
        while True:
            while (pause := endpoint.paused_until - time.monotonic()) > 0:
                if endpoint.paused_until >= deadline or limited == ATTEMPTS:
                    raise ModelError("rate_limit", f"{request.model} is rate-limited for {pause:.0f} s more", pause)
                held_up = True
                await asyncio.sleep(pause)
                await self._await_start()
            tried = set(adaptations)
            sent = build_arguments(request, tried)
            try:
                return await self._send(litellm, request, sent, deadline - time.monotonic())
            except ModelError as error:
                if error.kind == "rate_limit":
                    endpoint.pause(2.0**limited if error.retry_after is None else error.retry_after)
                    limited += 1
                    if limited == ATTEMPTS or endpoint.paused_until >= deadline:
                        raise
                elif error.kind == "timeout" and held_up:
                    raise ModelError(
                        "rate_limit", f"waiting for {request.model}'s rate limit used up the time"
                    ) from None
                elif error.kind == "refused" and (untried := find_adaptations(sent, str(error)) - tried):
                    adaptations |= untried
                else:
                    raise

    async def _await_start(self) -> None:
        """Wait until `PACE` seconds after the start of the call before this one."""
        now = time.monotonic()
        start = max(now, self._next_start)
        self._next_start = start + PACE
        await asyncio.sleep(start - now)

    async def _send(self, litellm: Any, request: ModelRequest, arguments: dict[str, Any], seconds: float) -> ModelReply:
        body: dict[str, Any] = {}
        _body.set(body)
        started = time.monotonic()
        try:
            async with asyncio.timeout(seconds):  # litellm's own timeout starts afresh with every byte
                response = await litellm.acompletion(**(_insist_on_params(litellm, request) | arguments))
            latency_ms = (time.monotonic() - started) * 1000
            reply = read_response(response, body, request)
        except Exception as error:  # litellm's errors have no common base class
            if is_blocked(litellm, error):  # some providers block with an error, others with a reply
                return ModelReply("", finish_reason="content_filter", refusal=describe_error(error, request))
            failure = find_shortage(error) or translate_error(litellm, error, request)
        else:
            cost = self._choose_cost(reply, request, response._hidden_params.get("response_cost"))
            return replace(reply, cost_usd=cost, latency_ms=latency_ms)
        raise failure  # outside the handler, so that the original, which may quote a key, is not chained to it

    def _choose_cost(self, reply: ModelReply, request: ModelRequest, billed: float | None) -> float | None:
        # litellm knows more than the list does (cache writes, a router's own bill), but says 0 for "unknown".
        if (
            billed
            and reply.input_tokens is not None
            and not self._prices.find_override(reply.served_model, request.model)
        ):
            return billed
        return self._prices.compute_cost(reply, request.model)


def read_users_environment() -> dict[str, str]:
    """Return the process's environment without our settings for litellm.

    They would change the behaviour of an agent that uses litellm too.
    """
    environment = {**os.environ, **_users_settings}
    return {name: value for name, value in environment.items() if value is not None}


def _keep_litellm_offline() -> None:
    """Set litellm's variables for the rest of the process's life. It reads some on import, and others at each call."""
    for name, value in _OFFLINE.items():
        _users_settings.setdefault(name, os.environ.get(name))
        os.environ[name] = value


def load_litellm() -> tuple[Any, asyncio.AbstractEventLoop]:
    """Import litellm and start the thread on which all calls run, unless that is done. Return it and that loop."""
    with _importing:
        return _start_litellm()


@cache
def _start_litellm() -> tuple[Any, asyncio.AbstractEventLoop]:
    _keep_litellm_offline()
    import litellm
    import openai.resources.chat  # noqa: F401  (else loaded inside the first call, and timed with it)
    from litellm.integrations.custom_logger import CustomLogger

    class BodyKeeper(CustomLogger):
        def log_post_api_call(self, kwargs: Any, response_obj: Any, start_time: Any, end_time: Any) -> None:
            text = kwargs.get("original_response")
            if isinstance(text, str) and isinstance(body := decode_json(text), dict):
                _body.get({}).update(body)

    litellm.input_callback.append(BodyKeeper())  # a call's own `logger_fn` is not told of the Responses API
    litellm.suppress_debug_info = True  # it would print advice on stdout
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="models", daemon=True).start()
    return litellm, loop


def _insist_on_params(litellm: Any, request: ModelRequest) -> dict[str, Any]:
    """Return the argument that has litellm send those of the user's params that it would drop without a word.

    It drops what it does not know a model to take, such as `reasoning_effort` for an Azure deployment.
    """
    names = set(litellm.OPENAI_CHAT_COMPLETION_PARAMS) - litellm.constants.OPENAI_CHAT_COMPLETION_TRANSPORT_PARAMS
    droppable = names.intersection(request.params) - {"extra_headers"}
    if not droppable:
        return {}
    model, route, *_ = litellm.get_llm_provider(request.model, api_base=request.api_base)
    known = litellm.get_supported_openai_params(model, route, base_model=request.params.get("base_model")) or ()
    return {"allowed_openai_params": sorted(droppable - set(known))}
