"""Finds e-mail addresses, phone and card numbers and API keys in plain text, in time linear in its length."""

import re
from collections.abc import Callable
from functools import lru_cache

Hide = Callable[[str, str], str]  # from a value's kind and its normal form to what replaces it

_LETTER = r"A-Za-z0-9\u00c0-\u052f"  # Chinese and Japanese put no space around an address, so they do not count
_LOCAL = rf"[{_LETTER}._%+-]"
_EMAIL = re.compile(
    rf"(?<!{_LOCAL})(?P<before>[._%+-]*+)(?P<local>(?:[oOdD]')?(?:{_LOCAL}|\\u0[0-4])+?)(?:@|%40)(?!\dx\.)"
    rf"(?P<domain>(?:[{_LETTER}-]{{1,63}}+\.){{1,8}}[A-Za-z]{{2,24}})"
)

_GAP = "[ .\u00a0\u202f\u2011\u2013-]"
_NUMBERS = re.compile(rf"[+(0-9](?:(?:{_GAP}|[()/+]){{0,2}}[0-9]){{6,}}+")
_NUMBER = re.compile(
    rf"""(?<![A-Za-z0-9_+])(?<![A-Za-z0-9][.-])(?:
        (?P<card>\d{{14,19}} | \d{{4}}(?P<gap>{_GAP})
            (?:\d{{4}}(?P=gap)\d{{4}}(?P=gap)\d{{4}} | \d{{6}}(?P=gap)\d{{4,5}})
            (?:(?<=\d{{4}})(?P=gap)\d{{3}}(?!\d))?)
      | (?P<phone>(?:\+?1{_GAP}?)?(?:\(\d{{3}}\){_GAP}?|\d{{3}}[.-]|[2-9]\d\d{_GAP})\d{{3}}{_GAP}\d{{4}}
            | 1[3-9]\d{_GAP}\d{{4}}{_GAP}\d{{4}})
      | (?P<international>\+(?!\d+\.\d+(?![.\d]))[1-9](?:(?:{_GAP}|[()]){{0,2}}\d){{7,14}}(?<=\d\d))
      | (?P<national>(?!\d\d?[ ./-]\d\d?[ ./-]\d{{4}}\b)
            (?=\(0[1-9]\d{{0,3}}\)|0[1-9]\d{{0,3}}(?:{_GAP}|/))\(?0(?:(?:{_GAP}|[)/]){{0,2}}\d){{9,11}}(?<=\d\d))
      | (?P<bare>\d(?:{_GAP}?\d){{6,14}})
    )(?![A-Za-z0-9_]|[.:-]\d|-[A-Za-z0-9]{{4}}-)""",
    re.ASCII | re.VERBOSE,
)
_LOOKS_AHEAD = 6  # characters that _NUMBER reads beyond a number
_CARD = re.compile(r"(?:[456]\d|2[2-7]|35)\d{14}|3[47]\d{13}|3[068]\d{12}|62\d{15,17}")
_CHINESE_MOBILE = re.compile(r"1[3-9]\d{9}")
_CHINESE = re.compile("[\u4e00-\u9fff]")
_DATE = re.compile(r"\d{4}[ .-]\d\d[ .-]\d\d(?!\d)|\d\d[ .-]\d\d[ .-]\d{4}(?!\d)")
_PHONE_WORD = re.compile(
    r"(?:\b(?:(?:tele|cell)?phone|tel|mobile|cell|fax|whatsapp|(?:call|text|reach) me)"
    r"(?:[ _]?(?:number|no))?(?: is| at| on)?|电话|手机)[号码是为\W]{0,6}$",
    re.IGNORECASE | re.ASCII,
)

_KEY = re.compile(
    r"""(?<![A-Za-z0-9_])(?:
        (?P<known>(?:sk|pk|rk)[-_](?:live|test|proj|ant|lf|or)[-_][\w-]{16,}+
          | (?:sk-|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-|hf_|gsk_|xai-|pplx-|nvapi-|r8_|npm_|whsec_|lsv2_)
            (?=[a-z_-]{0,200}+[A-Z0-9]|[a-z]{20})[\w-]{16,}+
          | (?:AKIA|ASIA)[A-Z0-9]{16}\b | AIza[\w-]{30,}+ | (?<!-)eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+)
      | (?P<label>(?i:bearer\ |authorization\W{1,4}basic\ |(?:[a-z]{1,20}+_){0,3}
            (?:api[_\ -]?key|secret(?:_access)?(?:_key)?|(?:access|auth|refresh|api)[_-]?token|password)
            (?:["']?\ ?[:=]\ ?|\ is\ )["']?))
        (?P<labelled>[\w+/~-](?:\.?[\w+/~-]){15,}+={0,2})
    )""",
    re.ASCII | re.VERBOSE,
)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:[A-Za-z0-9+/=\s\\:,]|-(?!-))*+"
    r"(?:-----END [A-Z ]{0,20}PRIVATE KEY-----)?"
)
_TOKEN = re.compile(r"[\w+/~-](?:\.?[\w+/~-]){15,}+={0,2}", re.ASCII)
# A table that turns each byte that a token may hold into an x, and every other byte into a space.
_TOKEN_BYTES = bytes(ord("x" if re.match(r"[\w+/~.-]", chr(code), re.ASCII) else " ") for code in range(256))
_DIGIT_BYTES = bytes.maketrans(b"123456789", b"000000000")

_FIELDS = {
    "phone": re.compile(r"(?:phone|mobile|(?<![a-z])tel|fax|msisdn|whatsapp)s?_?(?:numbers?|num|no)?$|电话|手机"),
    "card": re.compile(r"(?:card|(?<![a-z])cc)_?(?:number|num|no)$|credit_?card$"),
    "key": re.compile(r"(?:api_?key|secret(?:_?access)?(?:_?key)?|(?:access|auth|refresh|api)_?token|password)$"),
}
_FIELD_VALUES = {
    "phone": re.compile(rf"\+?(?:(?:{_GAP}|[()/]){{0,2}}[0-9]){{7,15}}"),
    "card": re.compile(rf"(?:{_GAP}?[0-9]){{13,19}}"),
    "key": _TOKEN,
}
_NOT_DIGIT = re.compile(r"[^0-9]")


def may_hold_any(text: str) -> bool:
    """Return whether a text, which may be JSON, may hold anything sensitive. Most text fails this quick test."""
    if "@" in text or "%40" in text or "\\u00" in text or "PRIVATE KEY" in text:
        return True
    return _has_token(text) or (_has_many_digits(text) and bool(_NUMBERS.search(text)))


def hide_in(text: str, hide: Hide) -> str:
    """Replace the keys, e-mail addresses, and phone and card numbers in a text."""
    # Most text holds nothing, so each search stands behind a test that is many times quicker.
    if _has_token(text):
        text = _KEY.sub(lambda key: (key["label"] or "") + hide("key", key["known"] or key["labelled"]), text)
    if "@" in text or "%40" in text:
        text = _EMAIL.sub(lambda at: at["before"] + hide("email", f"{at['local']}@{at['domain']}".lower()), text)
    return _hide_numbers(text, lambda found: _hide_if_sensitive(found, hide)) if _has_many_digits(text) else text


def hide_private_keys(text: str, hide: Hide) -> str:
    """Replace each private key in PEM format."""
    return _PRIVATE_KEY.sub(lambda key: hide("key", key[0]), text) if "PRIVATE KEY-----" in text else text


def hide_unmarked(text: str, hide_if_known: Callable[[str, str], str | None]) -> str:
    """Offer to `hide_if_known` every number and token that a field's name or a nearby word could mark as sensitive."""

    def hide_number(found: re.Match[str]) -> str | None:
        return hide_if_known("phone", _normalise_phone(found[0])) or hide_if_known("card", _keep_digits(found[0]))

    text = _TOKEN.sub(lambda token: hide_if_known("key", token[0]) or token[0], text)
    return _hide_numbers(text, hide_number)


@lru_cache(maxsize=4096)
def classify_field(name: str) -> str | None:
    """Return the kind of value that a field of this name holds, such as `phone` for `mobileNumber`."""
    name = re.sub(r"[ -]", "_", name.lower())
    return next((kind for kind, pattern in _FIELDS.items() if pattern.search(name)), None)


def hide_field(kind: str, text: str, hide: Hide) -> str | None:
    """Return what replaces a field's text, or None if the text is not exactly one value of that kind."""
    if not _FIELD_VALUES[kind].fullmatch(text):
        return None
    if kind == "phone":
        return hide(kind, _normalise_phone(text))
    return hide(kind, _keep_digits(text) if kind == "card" else text)


def _has_token(text: str) -> bool:
    """Return whether the text has 16 characters in a row that a key could consist of."""
    return b"xxxxxxxxxxxxxxxx" in text.encode(errors="replace").translate(_TOKEN_BYTES)


def _has_many_digits(text: str) -> bool:
    """Return whether the text has 7 digits with nothing between them but what may stand inside a number."""
    return b"0000000" in text.encode("ascii", "ignore").translate(_DIGIT_BYTES, b" .-()/+")


def _hide_numbers(text: str, hidden: Callable[[re.Match[str]], str | None]) -> str:
    parts, copied = [], 0
    for digits in _NUMBERS.finditer(text):
        at = max(digits.start(), copied)
        while (found := _NUMBER.search(text, at, digits.end() + _LOOKS_AHEAD)) and found.start() < digits.end():
            if name := hidden(found):
                parts += [text[copied : found.start()], name]
                at = copied = found.end()
            else:  # a number may begin within it, as a card's does in "2026 4111 1111 1111 1111"
                at = found.start() + 1
    return "".join([*parts, text[copied:]]) if parts else text


def _hide_if_sensitive(found: re.Match[str], hide: Hide) -> str | None:
    """Return what replaces a number, or None if it is neither a card number nor a phone number."""
    text = found[0]
    if found["card"]:
        digits = _keep_digits(text)
        if _is_card(digits):
            return hide("card", digits)
        # Three more digits are the rest of a long number, or else the security code.
        return hide("card", digits[:16]) if found["gap"] and _is_card(digits[:16]) else None
    if found["bare"]:
        before = found.string[max(found.start() - 32, 0) : found.start()]
        after = found.string[found.end() : found.end() + 4]
        in_chinese = _CHINESE_MOBILE.fullmatch(text) and _CHINESE.search(before + after)
        if not in_chinese and (_DATE.match(text) or not _PHONE_WORD.search(before)):
            return None
    return hide("phone", _normalise_phone(text))


def _is_card(digits: str) -> bool:
    """Return whether digits have a card network's prefix and length, and Luhn's check digit."""
    doubled = (sum(divmod(int(digit) * (1 + place % 2), 10)) for place, digit in enumerate(reversed(digits)))
    return bool(_CARD.fullmatch(digits)) and sum(doubled) % 10 == 0


def _keep_digits(text: str) -> str:
    return _NOT_DIGIT.sub("", text)


def _normalise_phone(text: str) -> str:
    """Keep the last ten digits, so that most numbers are the same with and without their country's code."""
    return _keep_digits(text)[-10:]
