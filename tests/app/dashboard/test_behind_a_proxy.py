"""Logging in and out behind a real proxy with TLS, and what an open page does when its server or its token is gone."""

import subprocess

import pytest
import yaml
from browser import browsing, go, settle
from playwright.sync_api import expect
from programs import environment, free_port, program, serving
from proxy import proxying

pytestmark = pytest.mark.long


def log_in(page, token):
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Log in").click()


def test_a_login_behind_tls_lasts_until_the_token_changes_or_the_reader_logs_out(tmp_path):
    port, behind = free_port(), free_port()
    url = f"https://127.0.0.1:{port}"
    (tmp_path / "coalmine.yaml").write_text(yaml.safe_dump({"agents": {"it's new": {}}, "public_url": url}))
    with proxying(tmp_path, port, behind) as certificate, browsing(ignore_https_errors=True) as page:
        with serving(tmp_path, behind, {"COALMINE_TOKEN": "first"}):
            page.goto(f"{url}/runs?source=traffic")
            log_in(page, "wrong")
            expect(page.get_by_role("alert")).to_have_text("That is not the token.")
            log_in(page, "first")
            settle(page, "has no runs yet")
            [cookie] = [each for each in page.context.cookies() if each["name"] == "coalmine_login"]
            assert (cookie["secure"], cookie["httpOnly"]) == (True, True)

            program("curl")
            env = environment(COALMINE_TOKEN="first", CURL_CA_BUNDLE=str(certificate), no_proxy="*")
            suggested = page.locator(".empty pre").inner_text()
            subprocess.run(suggested, shell=True, env=env, check=True, capture_output=True)
            go(page, "Incidents")
            expect(page.locator(".empty")).to_contain_text("No channel is set up")
            go(page, "Runs")
            expect(page.get_by_role("table", name="Runs")).to_contain_text("Hello")

        expect(page.get_by_text("Coalmine has not answered since")).to_be_visible()
        page.get_by_test_id("stDialog").wait_for(state="attached")
        expect(page.get_by_test_id("stDialog")).to_be_hidden()

        with serving(tmp_path, behind, {"COALMINE_TOKEN": "second"}):
            log_in(page, "second")
            settle(page, "Newest first")
            page.get_by_role("button", name="Log out").click()
            expect(page.get_by_label("Token")).to_be_visible()
            assert page.request.get(f"{url}/api/v1/status").status == 401
