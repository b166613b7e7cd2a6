"""The manual against the code."""

import re
import runpy
from pathlib import Path

import pytest

import coalmine
from coalmine.app.server.api import ROUTES, SCHEMA_PATH
from coalmine.app.server.metrics import Metrics
from coalmine.monitor.config import load_config
from coalmine.monitor.views.gauges import GaugeReader

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
API = (ROOT / "docs/api.md").read_text("utf-8")


def example(page, language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)[1]


def prose(page):
    return re.sub("```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall("^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_generated_references_are_current():
    for path, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]():
        assert path.read_text("utf-8") == text, "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub("`[^`]*`", "", prose(page))):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= set(re.findall(r"\]\(([^)#]*)", prose(PAGES[0])))


def test_the_api_page_names_every_metric_route_and_python_name(make_monitor):
    monitor = make_monitor()
    families = Metrics(GaugeReader(monitor).read()).collect()
    metrics = {family.name + "_total" * (family.type == "counter") for family in families}
    assert metrics == set(re.findall(r"`(coalmine_\w+)`", API))
    routes = {re.sub("{.*}", "ID", route.path) for module in ROUTES for route in module.router.routes} | {SCHEMA_PATH}
    assert routes == set(re.findall(r"`(?:GET |POST )?(/[\w/.]+)`", API))
    assert [name for name in coalmine.__all__ if f"`{name}" not in API] == []


def test_the_python_example_runs():
    exec(example("api.md", "python"), names := {})
    assert "UA456" in names["reason"]


def test_the_example_config_loads(tmp_path, monkeypatch):
    (tmp_path / "coalmine.yaml").write_text(example("configuration.md", "yaml"))
    assert load_config(tmp_path / "coalmine.yaml", notifies=False).notify == []
    monkeypatch.setenv("PAGERDUTY_URL", "pagerduty://key@key")
    monkeypatch.setenv("SLACK_URL", "slack://a/b/c")
    assert [channel.name for channel in load_config(tmp_path / "coalmine.yaml").notify] == ["apprise", "apprise-2"]
