import pytest

from coalmine.alerts.channels.defuse import MAX_BODY, MAX_TITLE, defuse, defuse_line


@pytest.mark.parametrize(
    ("text", "harmless"),
    [
        ("<!channel> <@U024BE7LH>", "\u2039!channel\u203a \u2039[at]U024BE7LH\u203a"),
        ("@everyone", "[at]everyone"),
        ('<at user_id="all">', '\u2039at user_id="all"\u203a'),
        ("https://evil.example/login", "https[:]//evil[.]example/login"),
        ("[reset](//intranet/x) ![](x)", "[reset] (//intranet/x) ![] (x)"),
        ("_WWW.Evil.CLICK_", "_WWW[.]Evil[.]CLICK_"),
        ("10.0.0.1/admin", "10[.]0[.]0[.]1/admin"),
        ("пример.рф", "пример[.]рф"),
        ("scores.evil.com", "scores[.]evil[.]com"),
        ("mailto:x tel:555", "mailto[:]x tel[:]555"),
        ("https:\u200b//evil.\x00com", "https[:]//evil[.]com"),
        ("\x1b[31mred\u202e\ud800", "[31mred"),
    ],
)
def test_mentions_links_and_control_characters_are_defused(text, harmless):
    assert defuse(text) == harmless


def test_our_own_wording_is_left_alone():
    text = "travel: scores.helpful fell from 0.95 to 0.60 (n = 30) on gpt-4.1.\nSee book.flight_id in golden.yaml, e.g."
    assert defuse(text) == text


@pytest.mark.parametrize("line_break", ["\r\n", "\n", "\r", "\x85", "\u2028"])
def test_a_title_is_one_line(line_break):
    assert defuse_line(f"fell{line_break}Bcc: boss") == "fell Bcc: boss"


def test_long_text_is_cut():
    assert len(defuse("a" * 10**7)) == MAX_BODY
    assert defuse_line("a" * 10**7) == "a" * (MAX_TITLE - 1) + "…"
