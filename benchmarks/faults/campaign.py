"""Harm runs of `debug --commit` at random moments, and inspect what they leave.

From the checkout, as root: uv run python -m benchmarks.faults.campaign
Each kind of fault has a repo and a service of its own. Its rounds follow one another there, and a
last run with no fault must then fix the bug and leave nothing at all.
"""

import argparse
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import psutil
import pytest

from autodebugger.journal.facts import RunFinished
from tests.support import postgres
from tests.support.faults import Stage, filled, stage
from tests.support.journals import store_at
from tests.support.servers import listening, wait_for

PATIENCE = 90
"""Seconds after its fault by which a debugger must have ended."""


def send(processes, number):
    for process in processes:
        Stage.signal(process, number)


# A fault begins when its block is entered, and the block ends once the debugger has.


@contextmanager
def kill_debugger(scene, debugger, dice):
    debugger.process.kill()
    yield


@contextmanager
def kill_with_children(scene, debugger, dice):
    """As when a container is stopped: no warden is left to clean up."""
    family = [each for each in debugger.family() if not is_committing(each)]
    send(family, signal.SIGSTOP)
    debugger.process.kill()
    send(family, signal.SIGKILL)
    yield


def is_committing(process):
    """These are spared: git cannot remove its own locks after SIGKILL, whoever ran it."""
    with suppress(psutil.Error):
        return process.name() == "git" or "undo.py" in " ".join(process.cmdline())
    return False


@contextmanager
def interrupt_debugger(scene, debugger, dice):
    # Until the interpreter has started, no program can keep it from printing a traceback.
    with suppress(psutil.Error):
        wait_for(lambda: sum(psutil.Process(debugger.process.pid).cpu_times()[:2]) > 0.1)
    debugger.process.send_signal(dice.choice([signal.SIGINT, signal.SIGTERM, signal.SIGHUP]))
    yield


@contextmanager
def kill_service(scene, debugger, dice):
    scene.service.send_signal(dice.choice([signal.SIGKILL, signal.SIGTERM]))
    scene.service.wait()
    yield
    scene.start_service()


@contextmanager
def kill_replica(scene, debugger, dice):
    """One process of the next replica to run: its warden, its server or a trial."""

    def replicas():
        ours = {each.pid for each in debugger.family()}
        inside = str(scene.temp)
        return [p for p in scene.strays() if p.pid in ours and p.info["cwd"].startswith(inside)]

    found = wait_for(lambda: replicas() or debugger.process.poll() is not None, PATIENCE)
    if found is not True:
        send([dice.choice(found)], signal.SIGKILL)
    yield


def database(scene):
    url = scene.env["AD_DATABASE_URL"]
    folder = postgres.sql(url, "SHOW data_directory")[0][0]
    with open(f"{folder}/postmaster.pid") as file:
        server = psutil.Process(int(file.readline()))
    return [server, *server.children()]


@contextmanager
def kill_database(scene, debugger, dice):
    server, *workers = database(scene)
    argv, uid = server.cmdline(), server.uids().real
    port = int(argv[argv.index("-p") + 1])
    send([server, *workers], signal.SIGKILL)
    yield
    psutil.wait_procs([server], PATIENCE)
    account = [f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
    account *= psutil.Process().uids().real == 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.Popen(["setpriv", *account, "--pdeathsig=QUIT", *argv], cwd="/", **quiet)

    def recovered():
        with suppress(Exception):
            return listening(port) and database(scene)

    wait_for(recovered)


@contextmanager
def freeze_database(scene, debugger, dice):
    send(processes := database(scene), signal.SIGSTOP)
    try:
        yield
    finally:
        send(processes, signal.SIGCONT)


def fill(name):
    return lambda scene, debugger, dice: filled(
        scene.folder / name, dice.choice([0, 0, 2**13, 2**16])
    )


@contextmanager
def second_debugger(scene, debugger, dice):
    """It must fix the bug, whether or not the first is killed meanwhile."""
    second = scene.debug("--commit")
    if dice.random() < 0.5:
        time.sleep(dice.uniform(0, 2))
        debugger.process.kill()
    assert second.result().get("outcome") == "fixed", f"The second failed: {second.said()[-600:]}"
    assert debugger.process.wait(PATIENCE) <= 0, f"The first failed: {debugger.said()[-600:]}"
    yield


@dataclass(frozen=True)
class Kind:
    fault: Callable
    setting: dict = field(default_factory=dict)
    team: bool = False
    """With a PostgreSQL journal. The run must then fix the bug in spite of the fault."""
    share: float = 1
    """Of the rounds, for a fault that takes long."""


KINDS = {
    "kill-debugger": Kind(kill_debugger, share=2),
    "kill-with-children": Kind(kill_with_children, {"runtime": True}),
    "interrupt-debugger": Kind(interrupt_debugger),
    "kill-service": Kind(kill_service),
    "kill-replica": Kind(kill_replica),
    "kill-database": Kind(kill_database, team=True, share=0.5),
    "freeze-database": Kind(freeze_database, team=True, share=0.2),
    "fill-repo-disk": Kind(fill("disk"), {"small": "disk"}),
    "fill-temp-disk": Kind(fill("temp"), {"small": "temp"}),
    "second-debugger": Kind(second_debugger, share=0.5),
    "kill-as-nobody": Kind(kill_debugger, {"unprivileged": True}, share=0.5),
}


def play(scene, kind, moment, dice):
    """One harmed run: how it ended, and what is wrong afterwards."""
    debugger, wrong = scene.debug("--commit"), []
    with suppress(subprocess.TimeoutExpired):
        debugger.process.wait(moment)
    too_late = debugger.process.returncode is not None
    try:
        with kind.fault(scene, debugger, dice):
            wrong += debugger.complaints(PATIENCE)
    except AssertionError as error:
        wrong.append(str(error))
    ending = debugger.result().get("outcome", "")
    status = debugger.process.returncode
    if kind.team and ending != "fixed":
        wrong.append(f"The run did not outlive its database: {debugger.said()[-600:]}")
    ending = "killed" if status < 0 else {3: "error", 130: "interrupted"}.get(status, ending)
    wrong += scene.leftovers(scratch=False) + scene.journal_faults()
    return "over before the fault" if too_late else ending, debugger, wrong


def undisturbed(scene):
    debugger = scene.debug("--commit")
    fixed = debugger.result().get("outcome") == "fixed"
    wrong = [] if fixed else [f"A run with no fault failed: {debugger.said()[-600:]}"]
    return wrong + debugger.complaints() + scene.leftovers() + scene.journal_faults()


def team_faults(scene, runs):
    """The database must have every run to its end, also those that waited for it."""
    store = store_at(scene.env["AD_DATABASE_URL"], scene.git("rev-parse", "HEAD"))
    finished = len(store.events_of_type(RunFinished.TYPE))
    lost = [f"The database has {finished} whole runs of {runs}."] * (finished != runs)
    return lost + scene.journal_faults(store)


def run_kind(name, options, seconds):
    kind, dice = KINDS[name], random.Random(f"{options.seed} {name}")
    rounds, endings, wrong = max(1, round(options.rounds * kind.share)), Counter(), []
    with stage(**kind.setting) as scene:
        if kind.team:
            scene.env["AD_DATABASE_URL"] = postgres.new_database()
        for number in range(rounds):
            # One moment from each equal part of a run.
            moment = (number + dice.random()) / rounds * seconds
            ending, debugger, faults = play(scene, kind, moment, dice)
            endings[ending] += 1
            wrong += [f"at {moment:.1f} s: {fault}" for fault in faults]
            if options.verbose:
                print(f"  at {moment:.1f} s, {ending}: {debugger.said()[-400:]!r}", flush=True)
        wrong += undisturbed(scene)
        wrong += team_faults(scene, rounds + 1) if kind.team else []
    told = ", ".join(f"{count} {ending}" for ending, count in endings.most_common())
    print(f"{name:20}{rounds:7}{len(wrong):10}  {told}", *wrong, sep="\n    ", flush=True)
    return len(wrong)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--verbose", action="store_true", help="show how each run ended")
    options = parser.parse_args()
    with stage() as scene:
        began = time.monotonic()
        assert (debugger := scene.debug("--commit")).result()["outcome"] == "fixed", debugger.said()
        seconds = time.monotonic() - began
    print(f"Seed {options.seed}. A run with no fault takes {seconds:.1f} s.")
    print(f"{'fault':20}{'rounds':>7}{'problems':>10}  how the runs ended")
    problems = 0
    for name in options.only:
        try:
            problems += run_kind(name, options, seconds)
        except pytest.skip.Exception as reason:
            print(f"{name:20}  skipped: {reason}")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main())
