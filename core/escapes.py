"""Letters that JSON has written as escapes, made readable again."""

import json
import re

# JSON inside JSON has more backslashes. The letters of ASCII stay as they are, since some of them must be escaped.
_ESCAPES = re.compile(r"(?:\\+u(?!00[0-7])[0-9a-fA-F]{4})+")


def unescape_json(text: str) -> str:
    r"""Return text that begins like JSON with its escaped letters written out, so that `\u4e0a` becomes `上`."""
    if "\\u" not in text or not text.lstrip().startswith(("{", "[", '"')):
        return text
    return _ESCAPES.sub(_decode, text)


def _decode(escapes: re.Match[str]) -> str:
    letters: str = json.loads('"' + re.sub(r"\\+", r"\\", escapes[0]) + '"')
    return letters if letters.isprintable() else escapes[0]
