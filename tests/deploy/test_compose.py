import json
import re
import subprocess
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
from deployment import ROOT, BreakableAgent, local_copy, query, replaced
from programs import COALMINE, environment, free_port, program, running, wait_for
from receivers import Receiver

SECRETS = {"COALMINE_TOKEN": "a-token", "POSTGRES_PASSWORD": "p@ss/w:rd%", "GRAFANA_PASSWORD": "another"}


def compose_config(project, **changes):
    command = [program("docker-compose"), "--env-file", "deploy/env.example", "config", "--format", "json"]
    env = environment(COALMINE_PROJECT=str(project), **SECRETS | changes)
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)


@pytest.fixture
def services(tmp_path):
    result = compose_config(tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


def test_every_service_is_pinned_checked_and_reachable_only_from_this_machine(services):
    assert set(services) == {"coalmine", "worker", "postgres", "prometheus", "alertmanager", "grafana"}
    for name, service in services.items():
        assert "build" in service or re.search(r":v?\d+\.\d+", service["image"]), name
        assert service["healthcheck"]["test"], name
        assert {port["host_ip"] for port in service.get("ports", [])} <= {"127.0.0.1"}, name
        assert all(Path(each["source"]).is_dir() for each in service["volumes"] if each["type"] == "bind"), name


@pytest.mark.parametrize("secret", SECRETS)
def test_no_secret_has_a_default(tmp_path, secret):
    result = compose_config(tmp_path, **{secret: ""})
    assert result.returncode != 0
    assert secret in result.stderr


def test_the_images_build_context_holds_every_package():
    kept = {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    assert {file.parent.name for file in ROOT.glob("*/__init__.py")} <= kept


@pytest.mark.long
def test_the_services_commands_carry_an_alert_as_plain_processes(services, tmp_path, postgres):
    ports = {"coalmine": (8450, free_port()), "prometheus": (9090, free_port()), "alertmanager": (9093, free_port())}
    programs = {"coalmine": COALMINE, "worker": COALMINE, "prometheus": [program("prometheus")]}
    programs["alertmanager"] = [program("alertmanager", "prometheus-alertmanager")]
    (tmp_path / "coalmine_token").write_text(SECRETS["COALMINE_TOKEN"])

    with BreakableAgent() as agent, Receiver() as hook, ExitStack() as processes:
        # What a container has to itself, its addresses and folders, is all that differs here.
        local = {"0.0.0.0": "127.0.0.1", "/run/secrets": tmp_path, "https://example.com": hook.url}
        local["/tmp/coalmine-worker-alive"] = tmp_path / "coalmine-worker-alive"
        local["postgresql://coalmine@postgres:5432/coalmine"] = postgres.new_database()
        for name, (usual, free) in ports.items():
            local |= {str(usual): free, f"{name}:{usual}": f"127.0.0.1:{free}"}
        for name in ("prometheus", "alertmanager"):
            local |= {f"=/etc/{name}": f"={local_copy(name, tmp_path, local)}", f"=/{name}": f"={tmp_path}/{name}-data"}
        agent.write_project(tmp_path)

        for name in ("alertmanager", "prometheus", "coalmine", "worker"):
            service = services[name]
            env = {key: replaced(value, local) for key, value in service.get("environment", {}).items()}
            env["TMPDIR"] = str(tmp_path)
            command = [*programs[name], *(replaced(word, local) for word in service["command"])]
            processes.enter_context(running(command, tmp_path, env, fresh=True))
            check = [replaced(word, local) for word in service["healthcheck"]["test"][1:]]
            wait_for(lambda check=check, env=env: passes(check, env), f"{name}'s health check")

        prometheus_url = f"http://127.0.0.1:{ports['prometheus'][1]}"
        wait_for(lambda: [value for _, value in query(prometheus_url, "coalmine_score")] == [1], "a healthy round")
        agent.broken = True
        wait_for(lambda: "/pages" in hook.requests and hook.received, "the page")

    assert hook.received[0]["commonLabels"]["alertname"] == "CoalmineAlertFiring"
    assert hook.received[0]["commonAnnotations"]["summary"] == "travel: score (canary) is in trouble"


def passes(health_check, env):
    name, *arguments = health_check
    if name == "wget":  # the images have it, and this machine need not
        return httpx.get(arguments[-1]).is_success
    return subprocess.run([program(name), *arguments], env=environment(**env), capture_output=True).returncode == 0
