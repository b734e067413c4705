"""`autodebugger run`, and starting the runtime with no debugger beside it."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from autodebugger.settings import Settings
from autodebugger.settings.workspace import Workspace
from autodebugger.target.launch import RUNTIME, own_environment, runtime_environment
from autodebugger.target.snapshot_reader import SnapshotReader, snapshots_in_log
from tests.support.pythons import VERSIONS, find_python
from tests.support.repos import make_repo, write_files
from tests.support.servers import AUTODEBUGGER, autodebugger, wait_for

SCRIPT = """
    import sys

    def work(n):
        return n + 1

    work(1)
    print(sys.gettrace())
"""
WORKER = """
    import time

    def work(n):
        return n + 1

    for n in range(12_000):
        work(n)
        time.sleep(0.01)
"""


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", {"script.py": SCRIPT, "worker.py": WORKER})


@pytest.mark.slow
def test_arguments_output_and_exit_status_pass_through(repo):
    code = "import sys; print(sys.argv[1:]); print('e', file=sys.stderr); sys.exit(7)"
    done = autodebugger("run", sys.executable, "-c", code, "--repo", "--help", cwd=repo)
    assert (done.returncode, done.stdout, done.stderr) == (7, "['--repo', '--help']\n", "e\n")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_signal_reaches_the_service(repo):
    code = "import signal, sys, time\nsignal.signal(15, lambda *_: sys.exit(9))\n"
    command = [sys.executable, "-c", code + "print(flush=True)\ntime.sleep(120)"]
    with subprocess.Popen([*AUTODEBUGGER, "run", "--", *command], cwd=repo, stdout=-1) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 9


@pytest.mark.parametrize("program", ["no-such-server", ""])
def test_a_command_that_does_not_exist_gets_one_message(repo, program):
    done = autodebugger("run", "--", program, cwd=repo)
    assert done.returncode == 2
    assert done.stderr.startswith(f"error: Cannot start {program!r}")


def test_a_python_that_ignores_its_environment_is_warned_of(repo):
    done = autodebugger("run", "--", sys.executable, "-uI", "-c", "pass", cwd=repo)
    assert (done.returncode, "autodebugger attach" in done.stderr) == (0, True)


@pytest.mark.parametrize("version", VERSIONS)
def test_the_service_keeps_its_sitecustomize_and_sees_none_of_our_packages(repo, version):
    write_files(repo, {"site/sitecustomize.py": "MINE = True"})
    code = "import json, sitecustomize as s, sys; print(json.dumps([s.MINE, sys.path]))"
    command, own = [find_python(version), "-c", code], {**os.environ, "PYTHONPATH": "site"}
    inside = runtime_environment(Workspace.of(repo), Settings(), own)
    plain, ours = (subprocess.check_output(command, cwd=repo, env=env) for env in (own, inside))
    assert json.loads(ours) == json.loads(plain)


@pytest.mark.parametrize("own", [{}, {"PYTHONPATH": f"a{os.pathsep}b", "HOME": "/h"}])
def test_the_services_own_environment_can_be_recovered(repo, own):
    once = runtime_environment(Workspace.of(repo), Settings(), own)
    assert runtime_environment(Workspace.of(repo), Settings(), once) == once
    assert own_environment(once) == own


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("how", [["script.py"], ["-m", "script"]], ids=" ".join)
def test_a_probe_set_beforehand_sees_a_short_scripts_only_call(repo, version, how):
    workspace = Workspace.of(repo).create()
    (workspace.probes / "work.json").write_text('{"typeName": "script", "methodName": "work"}')
    env = runtime_environment(workspace, Settings(), os.environ)
    assert subprocess.check_output([find_python(version), *how], cwd=repo, env=env) == b"None\n"
    assert [snapshot.probe_id for snapshot in SnapshotReader(workspace).new()] == ["work"]
    assert not list(workspace.control.glob("processes/*"))


def publish(folder, generation, files):
    """Change a folder as the kubelet changes a ConfigMap's: by swapping the link `..data`."""
    write_files(folder / f"..{generation}", {name: json.dumps(p) for name, p in files.items()})
    (folder / "..data_tmp").symlink_to(f"..{generation}")
    (folder / "..data_tmp").rename(folder / "..data")
    for name in files:
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
    shutil.rmtree(folder / f"..{generation - 1}", ignore_errors=True)


@pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")
@pytest.mark.parametrize("way", ["variable", "import"])
def test_a_container_takes_probes_from_a_configmap_and_logs_snapshots(repo, tmp_path, way):
    (repo / "script.py").unlink()
    copy = shutil.copytree(RUNTIME, tmp_path / "image" / "probe_runtime")
    config, log = tmp_path / "config", tmp_path / "log"
    config.mkdir(mode=0o755)
    env = {"AD_PROBES_PATH": str(config), "AD_SNAPSHOT_PATH": "-", "PYTHONPATH": str(copy / "boot")}
    if way == "import":
        env["PYTHONPATH"] = str(copy.parent)
        write_files(repo, {"worker.py": "    import probe_runtime.start" + WORKER})

    def messages():
        return [s.data["message"] for s in snapshots_in_log(log.read_text().splitlines())]

    once = {"methodName": "work", "template": "once", "hit_limit": 1}
    publish(config, 1, {"a.json": {"methodName": "work", "template": "first"}, "once.json": once})
    command = [find_python(VERSIONS[0]), "worker.py"]
    with (
        log.open("ab") as out,
        subprocess.Popen(command, cwd=repo, env=env, stdout=out, stderr=out) as process,
    ):
        try:
            wait_for(lambda: "first" in messages())
            changed = {"methodName": "work", "template": "second"}
            publish(config, 2, {"a.json": changed, "once.json": once, "bad.json": {}})
            wait_for(lambda: "second" in messages() and "Probe bad: error." in log.read_text())
        finally:
            process.kill()
    first = next(snapshots_in_log(log.read_text().splitlines())).data
    assert (first["pid"], first["host"]) == (process.pid, os.uname().nodename)
    assert messages().count("once") == 1
    assert not (repo / ".autodebugger").exists()


def test_a_failed_import_has_its_usual_traceback(repo):
    write_files(repo, {"broken.py": "def f(:\n"})
    inside = runtime_environment(Workspace.of(repo), Settings(), os.environ)
    command = [sys.executable, "-c", "import broken"]
    plain, ours = (subprocess.run(command, cwd=repo, env=env, stderr=-1) for env in (None, inside))
    assert b"SyntaxError" in ours.stderr
    assert ours.stderr == plain.stderr
