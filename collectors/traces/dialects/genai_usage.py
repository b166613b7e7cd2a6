"""The attributes for a call's models, tokens and finish reason, in the libraries that build on GenAI's."""

import re
from functools import lru_cache

from coalmine.collectors.files.json_values import as_dict, as_str, decode_json, get_first
from coalmine.collectors.traces.span import Attributes
from coalmine.collectors.transcripts.usage import Usage, read_cost, read_count
from coalmine.collectors.transcripts.usage_objects import read_finish_reason, read_report

_FINGERPRINTS = (
    "openai.response.system_fingerprint",
    "gen_ai.openai.response.system_fingerprint",
    "gen_ai.openai.system_fingerprint",
)
_COUNT_PREFIXES = ("gen_ai.usage.", "llm.usage.", "ai.usage.", "llm.token_count.")
_WORD = re.compile(r"[A-Z]?[a-z\d]+")
# Libraries agree on the telling words of a count's name, but not on these around them.
_FILLER = re.compile("gen|ai|llm|usage|experimental|details|tokens?|count|content|input|prompt|output|completion")
_PARTS = {
    "cached": "cached_input_tokens",
    "cache read": "cached_input_tokens",
    "cache hit": "cached_input_tokens",
    "cache write": "cache_write_tokens",
    "cache creation": "cache_write_tokens",
    "cache write 1h": "cache_write_1h_tokens",
    "cache creation 1h": "cache_write_1h_tokens",
    "cache creation ephemeral 1h": "cache_write_1h_tokens",
    "reasoning": "reasoning_tokens",
    "thinking": "reasoning_tokens",
    "thoughts": "reasoning_tokens",
}
_INPUTS = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "ai.usage.inputTokens", "ai.usage.promptTokens")
_OUTPUTS = (
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "ai.usage.outputTokens",
    "ai.usage.completionTokens",
)
_TOTALS = ("gen_ai.usage.total_tokens", "llm.usage.total_tokens", "ai.usage.totalTokens")
_FINISH_REASONS = (
    "gen_ai.response.finish_reasons",
    "gen_ai.response.finish_reason",
    "gen_ai.response.stop_reason",
    "gen_ai.completion.0.finish_reason",
    "llm.response.finish_reason",
    "llm.response.stop_reason",
    "ai.response.finishReason",
)
_RESPONSES = ("gcp.vertex.agent.llm_response", "response_data")  # where Google's ADK and Logfire put the whole response
_CACHE_APART_SCOPE = "opentelemetry.instrumentation.bedrock"  # OpenLLMetry's: no count of its own includes the cache


def read_span_usage(attributes: Attributes, scope: str = "") -> Usage:
    """Read the models, tokens, cost and finish reason from the attributes of a span that `scope` wrote."""
    usage = Usage(
        requested_model=as_str(attributes.get("gen_ai.request.model")),
        served_model=as_str(attributes.get("gen_ai.response.model")),
        input_tokens=read_count(get_first(attributes, *_INPUTS)),
        output_tokens=read_count(get_first(attributes, *_OUTPUTS)),
        system_fingerprint=as_str(get_first(attributes, *_FINGERPRINTS)),
        cost_usd=read_cost(get_first(attributes, "gen_ai.usage.cost", "operation.cost")) or None,  # 0: it knew no price
        finish_reason=read_finish_reason(decode_json(get_first(attributes, *_FINISH_REASONS))),
    )
    _note_parts(usage, attributes)
    usage.include_parts(read_count(get_first(attributes, *_TOTALS)), is_cache_apart=scope == _CACHE_APART_SCOPE)
    if response := as_dict(decode_json(get_first(attributes, *_RESPONSES))):
        usage.fill(read_report(response))
    return usage


def read_parts(attributes: Attributes) -> Usage:
    """Read the counts of cache reads, cache writes and reasoning. Of two names for a count, the larger wins."""
    return _note_parts(Usage(), attributes)


def _note_parts(usage: Usage, attributes: Attributes) -> Usage:
    for key in attributes:
        name = _find_part(key[:100]) if key.startswith(_COUNT_PREFIXES) else None
        if name and (count := read_count(attributes[key])) is not None:
            setattr(usage, name, max(count, getattr(usage, name) or 0))
    return usage


@lru_cache(maxsize=256)
def _find_part(key: str) -> str | None:
    words = (word.lower() for word in _WORD.findall(key))
    return _PARTS.get(" ".join(word for word in words if not _FILLER.fullmatch(word)))
