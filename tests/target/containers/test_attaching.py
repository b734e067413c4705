import json
import os
import shlex
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace

import anyio
import httpx
import pytest
import yaml
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

from autodebugger.settings.workspace import Workspace
from autodebugger.target.captures import stored_groups
from autodebugger.target.control_folder import is_bridged
from autodebugger.target.discovery import find_service
from autodebugger.target.process_sampler import ProcessSampler
from autodebugger.target.runtimes import runtimes
from tests.support.command import command
from tests.support.containers import execs_under, podman
from tests.support.repos import make_repo, make_session, write_files
from tests.support.servers import AUTODEBUGGER, free_port, listening, wait_for

FILES = {
    "backend/shop/__init__.py": "",
    "backend/shop/app.py": """
        from flask import Flask, request

        from shop import prices

        app = Flask(__name__)


        @app.get("/mean")
        def mean():
            return {"mean": prices.mean([int(v) for v in request.args.getlist("v")])}
    """,
    "backend/shop/prices.py": """
        def mean(values):
            total = sum(values)
            return total / len(values)
    """,
}
PRICES = "backend/shop/prices.py"
GUNICORN = ("gunicorn", "--workers=2", "--worker-tmp-dir=/dev/shm", "--bind=:8000", "shop.app:app")
# What a container has of ours: files, agents, and threads in its first process.
LEFT = """
import glob, os
agents = [p for p in glob.glob("/proc/*/cmdline") if open(p).read().endswith("-agent\\0")]
print(*glob.glob("/dev/shm/autod*"), *agents, *os.listdir("/proc/1/task")[1:])
"""


@pytest.fixture(scope="module")
def shared_engine():
    with podman() as engine:
        yield engine


@pytest.fixture
def engine(shared_engine):
    yield shared_engine
    if left := shared_engine.containers():
        shared_engine.remove(*left)


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", FILES)


def start(engine, repo, name="web", *options, **more):
    """With no shell, a read-only root, no capability, and a user that the image does not know."""
    strict = ["--read-only", "--read-only-tmpfs=false", "--cap-drop=ALL", "--user=1234:1234"]
    more = {"port": 8000, "mounts": {repo / "backend": "/app:ro"}} | more
    options = [*strict, "--workdir=/app", *options]
    return engine.run(name, engine.python(shell=False), *GUNICORN, options=options, **more)


def compose(service):
    labels = {"project": "shop", "service": service, "project.config_files": "compose.yaml"}
    return [f"--label=com.docker.compose.{name}={value}" for name, value in labels.items()]


def answer(*words, cwd, status=0):
    done = command(*words, "--format", "json", cwd=cwd)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)


def left_in(container):
    return container.exec("python", "-I", "-c", LEFT)


def is_watching(status):
    return any(rule.state == "installed" for rule in status.rules)


@contextmanager
def watching(repo, *words):
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [*AUTODEBUGGER, *words, "--yes"],
            cwd=repo,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )

        def said(text):
            output = os.pread(log.fileno(), 1 << 20, 0).decode(errors="replace")
            assert text in output or process.poll() is None, output
            return text in output

        try:
            wait_for(lambda: said("Waiting"))
            yield process, said
        finally:
            process.kill()
            process.wait()


def test_probes_outlive_the_command_in_two_containers_with_the_same_pids(engine, repo, tmp_path):
    one, two = start(engine, repo, "one"), start(engine, repo, "two")
    wait_for(lambda: all(each.output().count("Booting") == 2 for each in (one, two)))
    attached = answer("attach", one.url, cwd=tmp_path)
    assert attached["repo"] == str(repo)
    assert [each["pid"] for each in attached["attached"]] == [1, *attached["workers"]]
    assert len(answer("attach", "--container", "two", cwd=tmp_path)["attached"]) == 3

    probe = answer("probe", "add", f"{PRICES}:3", cwd=repo)
    assert (probe["state"], len(probe["processes"])) == ("installed", 6)
    for container, value in ((one, 1), (two, 2)):
        assert httpx.get(f"{container.url}/mean?v={value}").json() == {"mean": value}
    assert answer("probe", "list", cwd=repo)["probes"][0]["hits"] == 2
    shots = [json.loads(p.read_text())["snapshot"] for p in repo.glob(".autodebugger/snapshots/*")]
    assert [each["probe"]["location"]["file"] for each in shots] == [PRICES, PRICES]
    assert len({each["host"] for each in shots}) == 2

    assert len(answer("detach", cwd=repo)["detached"]) == 6
    assert (left_in(one), left_in(two)) == ("", "")
    assert "autodebugger" not in one.output()


def test_copied_code_is_matched_and_its_difference_is_told(engine, repo):
    """On the host's network, and with an entry point that gives up root."""
    image, port = (
        engine.copied_in(engine.python(shell=False), repo / "backend", "/srv"),
        free_port(),
    )
    drop = "import os, sys; os.setgid(77); os.setuid(77); os.execvp(sys.argv[1], sys.argv[1:])"
    server = ["gunicorn", f"--bind=127.0.0.1:{port}", "shop.app:app"]
    engine("run", "-d", "--name=web", "--network=host", image, "python", "-c", drop, *server)
    url = f"http://127.0.0.1:{port}/mean"
    wait_for(lambda: listening(port) and httpx.get(f"{url}?v=1", timeout=60))
    write_files(repo, {"backend/shop/app.py": FILES["backend/shop/app.py"] + "    # newer\n"})

    stranger = command("attach", url, cwd=make_repo(repo.parent / "other", {"app.py": "x = 1"}))
    assert stranger.returncode == 3
    assert "runs in /srv of the container web, and none of the code there" in stranger.stderr

    # What a bridge leaves that is killed after `attach` must not keep the next one.
    Workspace.of(repo).create()
    write_files(repo, {".autodebugger/runtime/containers/web/kept": ""})
    done = command("debug", url, "--yes", "--diagnose", cwd=repo)
    said = " ".join((done.stdout + done.stderr).split())
    assert f"Cause {PRICES}:3" in said
    assert "The container web has other code than your checkout, in backend/shop/app.py." in said
    assert engine("exec", "web", "python", "-c", "import os; print(*os.listdir('/dev/shm'))") == ""


@pytest.mark.parametrize("exec_hangs", [False, True])
def test_a_watch_outlasts_a_restart_and_a_killed_one_leaves_nothing(engine, repo, exec_hangs):
    web = start(engine, repo)
    workspace = replace(Workspace.of(repo), container="web")
    with watching(repo, "watch", web.url) as (process, said):
        if exec_hangs:
            (client,) = execs_under(process.pid)
            client.suspend()
        since = time.time()
        engine("restart", "--time=0", "web")
        wait_for(
            lambda: sum(s.started > since and is_watching(s) for s in runtimes(workspace)) == 2, 180
        )
        assert httpx.get(f"{web.url}/mean").status_code == 500
        wait_for(lambda: said(f"ZeroDivisionError at {PRICES}:3"))

        with make_session(repo, url=web.url) as session:  # Exact captures are only in memory.
            target = session.subject.need_target()
            assert target.without_runtime() == []
            (group,) = stored_groups(workspace)
            assert len(target.held_captures(group.key).captures) == 1
            assert target.run_python("import os; print(os.getuid())", 30) == b"1234\n"
        assert left_in(web)

        process.send_signal(signal.SIGKILL)
        wait_for(lambda: not is_bridged(workspace))
    assert left_in(web) == ""
    assert list(workspace.probes.iterdir()) == []


def test_where_ptrace_is_forbidden_the_override_starts_it_with_the_runtime(engine, repo, tmp_path):
    rule = {"names": ["ptrace"], "action": "SCMP_ACT_ERRNO"}
    profile = tmp_path / "seccomp.json"
    profile.write_text(json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]}))
    options = [f"--security-opt=seccomp={profile}", *compose("api")]
    web = start(engine, repo, "web", *options)

    refused = command("attach", web.url, cwd=repo)
    said = " ".join(refused.stderr.split())
    assert refused.returncode == 3
    assert "in the container web: the container's seccomp profile forbids ptrace" in said
    *words, file, _, _, _, service = shlex.split(said.partition(" run: ")[2])
    assert words == ["podman", "compose", "-p", "shop", "-f", "compose.yaml", "-f"]
    assert left_in(web) == ""

    with open(file) as text:
        added = yaml.safe_load(text)["services"][service]
    engine.remove("web")
    volumes = [f"--volume={each}" for each in added["volumes"]]
    web = start(engine, repo, "web", *options, *volumes, env=added["environment"])
    result = answer("debug", f"{web.url}/mean", "--diagnose", cwd=repo, status=1)
    assert (result["root_cause"]["file"], result["root_cause"]["line"]) == (PRICES, 3)
    assert "AUTODEBUGGER_RUNTIME" not in find_service(web.url).env
    assert "autodebugger" not in web.output()


def test_the_service_behind_a_proxy_is_found_in_its_compose_project(engine, repo, monkeypatch):
    start(engine, repo, "shop-api-1", *compose("api"), port=0).wait_until_listening(8000)
    # Any program that is not Python will do for a proxy, since no request is sent.
    url = f"http://127.0.0.1:{(port := free_port())}"
    published = f"--publish=127.0.0.1:{port}:6379"
    engine.redis("shop-door-1", options=[published, *compose("door")])

    service = find_service(url)
    assert (service.inside.container.name, service.inside.port) == ("shop-api-1", 8000)
    sampler = ProcessSampler()
    sampler.observe(url, 0.1)
    assert sampler.error is None
    assert sampler.points[1, "memory"][0][1] > 2**20
    assert sampler.points[1, "open_files_limit"][0][1] == 1024

    start(engine, repo, "shop-admin-1", *compose("admin"), port=0).wait_until_listening(8000)
    unsure = command("attach", url, cwd=repo)
    assert "--container. It may be shop-admin-1, shop-api-1." in " ".join(unsure.stderr.split())
    monkeypatch.setenv("AD_CONTAINER", "admin")
    assert find_service(url).inside.container.name == "shop-admin-1"


def test_an_agent_probes_the_live_container_over_mcp(engine, repo, tmp_path):
    web = start(engine, repo)
    started = StdioServerParameters(
        command=AUTODEBUGGER[0],
        args=[*AUTODEBUGGER[1:], "mcp", "--yes"],
        cwd=tmp_path,
        env=dict(os.environ),
    )

    async def work():
        async with stdio_client(started) as streams, ClientSession(*streams) as session:
            await session.initialize()
            for tool, arguments in (
                ("set_problem", {"url": f"{web.url}/mean"}),
                ("set_probe", {"target": f"{PRICES}:3"}),
                ("send_request", {}),
                ("get_snapshots", {"timeout": 45}),
            ):
                result = await session.call_tool(tool, arguments)
                assert not result.isError, result.content[0].text
            return json.loads(result.content[0].text)["snapshots"]

    (snapshot,) = anyio.run(work)
    assert snapshot["captures"]["lines"]["3"]["locals"]["total"]["value"] == "0"
    wait_for(lambda: not is_bridged(replace(Workspace.of(repo), container="web")))
    assert left_in(web) == ""


def test_a_named_container_does_not_send_requests_to_another_machine(engine, repo):
    web = start(engine, repo)
    direct = answer("doctor", f"http://{web.address}:8000", "--container", "web", cwd=repo)
    found = {each["name"]: each["detail"] for each in direct["checks"]}
    assert found["repo"] == f"{repo}/backend is mounted at /app"
    assert "will offer to attach, by ptrace" in found["runtime"]
    assert not (repo / ".autodebugger").exists()
    # The address is one of the test's own network, at which nothing runs.
    other = command("debug", "http://10.89.0.250:8000/mean", "--container", "web", cwd=repo)
    assert "10.89.0.250 is not this machine" in other.stderr
    engine("pause", "web")
    assert "The container web is paused" in command("attach", web.url, cwd=repo).stderr
    engine("unpause", "web")
