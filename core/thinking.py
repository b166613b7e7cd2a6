"""The thoughts that a reasoning model writes into its text, before its reply. They are never graded."""

import json
import re

_NAMES = "think|thinking|thought|reasoning|seed:think|mm:think"
# The marks that open and close thoughts, other than tags with one of those names.
_MARKS = {
    "[THINK]": "[/THINK]",  # Mistral
    "◁think▷": "◁/think▷",  # Kimi
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",  # Cohere
    "<|channel>thought": "<channel|>",  # Gemma
    "<|channel|>analysis": "<|channel|>final<|message|>",  # gpt-oss
    "<|start|>assistant<|channel|>analysis": "<|channel|>final<|message|>",
} | {f"<{name}>": f"</{name}>" for name in _NAMES.split("|")}

_OPENING = re.compile(rf"\s*({'|'.join(map(re.escape, _MARKS))})")
_THINK = r"(?:\w{2,4}:)?think(?:ing)?"
_THINK_OPENING = re.compile(rf"<{_THINK}>")
_THINK_CLOSING = re.compile(rf"</{_THINK}>|\[/THINK\]|◁/think▷")
_FENCE_OR_OPENING = re.compile(rf"```|^<{_THINK}>", re.MULTILINE)
# gpt-oss, when the server drops its special tokens.
_BARE_CHANNELS = re.compile(r"\s*analysis.*?assistantfinal", re.DOTALL)
_JSON_START = re.compile(r"\s*[{\[]")


def strip_thinking(text: str) -> str:
    """Return the reply that follows a model's thoughts. It is empty if the thoughts never end.

    The opening tag may be missing, because some chat templates put it in the prompt.
    """
    if not ("<" in text or "[" in text or "◁" in text or "assistantfinal" in text):
        return text  # every mark holds one of these
    bare = _BARE_CHANNELS.match(text)
    start = _skip_thoughts(text, bare.end() if bare else 0)
    if not _THINK_CLOSING.search(text, start) or _is_json(text, start):
        return text[start:].lstrip() if start else text
    start = _skip_thoughts(text, _find_lone_closing(text, start) or start)
    return _drop_later_thoughts(text[start:].lstrip() if start else text)


def has_closing_mark(text: str) -> bool:
    """Return whether a text holds a mark that could be taken for the end of a model's thoughts."""
    return any(mark in text for mark in (*_MARKS.values(), "assistantfinal")) or bool(_THINK_CLOSING.search(text))


def _skip_thoughts(text: str, start: int) -> int:
    """Return the position after the blocks of thoughts that begin at `start`."""
    while opening := _OPENING.match(text, start):
        closing = _MARKS[opening[1]]
        end = text.find(closing, opening.end())
        if end < 0:
            return len(text)
        start = end + len(closing)
    return start


def _find_lone_closing(text: str, start: int) -> int | None:
    """Return the position after the last closing tag that comes before any opening tag."""
    opened = _THINK_OPENING.search(text, start)
    closings = _THINK_CLOSING.finditer(text, start, opened.start() if opened else len(text))
    return max((closing.end() for closing in closings if not _is_mentioned(text, closing)), default=None)


def _is_mentioned(text: str, tag: re.Match[str]) -> bool:
    """Return whether a tag is only being talked about: it is quoted, or stands between the words of a sentence."""
    before = text[max(tag.start() - 2, 0) : tag.start()]
    if text.startswith(("\n", "\r\n"), tag.end()) or before in (". ", "! ", "? ", "} "):
        return False
    return before.endswith((" ", "`", "'", '"'))


def _drop_later_thoughts(text: str) -> str:
    """Remove the whole blocks of thoughts that begin a line within a reply. Those in fenced code are examples."""
    kept, start, is_code = [], 0, False
    for found in _FENCE_OR_OPENING.finditer(text):
        if found.start() < start:
            continue
        if found[0] == "```":
            is_code = not is_code
        elif not is_code:
            closing = _THINK_CLOSING.search(text, found.end())
            if closing is None:
                break
            kept.append(text[start : found.start()])
            start = closing.end()
    return "\n".join(filter(None, map(str.strip, [*kept, text[start:]]))) if kept else text


def _is_json(text: str, start: int) -> bool:
    """Return whether the rest of the text is JSON. Any tag in it is then part of a string."""
    if not _JSON_START.match(text, start):
        return False
    try:
        json.loads(text[start:], strict=False)
    except (ValueError, RecursionError):
        return False
    return True
