import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from receivers import a_message
from services import KEY, TOKEN, send_through_apprise

from coalmine.alerts.channels.apprise import load_service
from coalmine.alerts.channels.apprise_text import write_text
from coalmine.alerts.channels.defuse import defuse

LINK = "https://coal-mine.example.com/my_team/incident?id=i1"
TEAMS = f"workflows://127.0.0.1/{TOKEN}/{TOKEN}"


def test_teams_gets_a_markdown_link_and_ordinary_text_without_backslashes(service):
    body = "pass_rate fell to 60.5% (n = 30) in book-flight!"
    send_through_apprise(TEAMS, body=body, links={"Dashboard": LINK})

    *_, block = service.calls[0].json["attachments"][0]["content"]["body"]
    assert block["text"] == f"{body}\n\n[Dashboard]({LINK})"


@pytest.mark.parametrize(
    "url",
    [
        TEAMS,
        f"{TEAMS}?overflow=truncate",
        f"wxteams://{TOKEN * 3}",
        f"gchat://workspace/{TOKEN}/{TOKEN}",
        f"rocket://{TOKEN}/{TOKEN}@127.0.0.1",
        f"goalert://127.0.0.1/{KEY}",
        f"ilert://{TOKEN}",
        f"squadcast://{TOKEN}",
        f"dingtalk://{TOKEN}?format=markdown",
        f"lark://{KEY}?format=markdown",
        f"discord://1234/{TOKEN}?format=markdown",
        f"slack://xoxb-1234-1234-{TOKEN}/%23alerts?format=markdown",
        f"tgram://123456789:{TOKEN}/1234",
        f"tgram://123456789:{TOKEN}/1234?format=markdown",
    ],
)
def test_the_link_arrives_whole_after_a_long_body(service, url):
    service.answer = {"ok": True}
    send_through_apprise(url, body="a *long* `story` " * 900, links={"Dashboard": LINK})

    [call] = service.calls
    assert LINK in call.text


def test_wecom_gets_at_most_2048_bytes_with_the_link(service):
    send_through_apprise(f"wecombot://{KEY}", title="通过率下降", body="退款失败" * 900, links={"Dashboard": LINK})

    content = service.calls[0].json["text"]["content"]
    assert (2040 < len(content.encode()) <= 2048, content.endswith(LINK)) == (True, True)


PIECES = [*"\\*_`~|[]():!#=-&;<>a \n", "```", "---", "&#64;", "[a]: /b", "\n\n", "](/b)", "__a__"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_in_markdown_an_agents_words_stay_text_and_ours_is_the_only_link(words):
    text = write_text(load_service(TEAMS), a_message(body=words, links={"Dashboard": LINK}))

    blocks = MarkdownIt().enable(["table", "strikethrough"]).parse(text.body)
    inline = [child for block in blocks for child in block.children or ()]
    assert [each.attrs["href"] for each in inline if each.type == "link_open"] == [LINK]
    assert {each.type for each in inline} <= {"text", "softbreak", "hardbreak", "link_open", "link_close"}
    assert not {block.type for block in blocks} & {"heading_open", "hr", "fence", "table_open"}
    if not any(block.type in ("code_block", "bullet_list_open") for block in blocks):  # these only indent
        shown = "".join(each.content for each in inline)
        assert "".join(shown.split()) == "".join(defuse(words).split()) + "Dashboard"
