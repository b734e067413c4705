#!/usr/bin/env python3
"""Score the debugger on everyday web bugs, from outside, through its command line.

It gets the running service and a problem file, and no flag about databases. It never gets the
hidden requests, the place of the fault or the reference patch.
"""

from __future__ import annotations

import argparse
import json
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from stack import Json, ServerError, Stack, run, stack


@dataclass
class Score:
    """How the debugger did on one bug. A rank of 0 means that it missed the fault."""

    name: str
    outcome: str = "error"
    reproduced: bool = False
    rank: int = 0
    explained: bool = False
    patch: str = "-"
    harmed: bool = False
    seconds: float = 0.0
    remark: str = ""


def failures(service: Path, bug: Json, patch: str) -> dict[int, str]:
    """Return the requests that the patched service answers wrongly, by place: the repro is 0."""
    with stack(service, patch) as running:
        for request in bug["setup"]:
            running.send(request)
        checks = [
            {"request": bug["repro"], "expect": bug["expect"]},
            *bug["passing"],
            *bug["hidden"],
        ]
        answers = [(check, running.send(check["request"])) for check in checks]
    return {
        n: "{method} {path}".format(**check["request"]) + f" -> {got.status} {got.text[:80]!r}"
        for n, (check, got) in enumerate(answers)
        if not got.meets(check["expect"])
    }


def given_requests(bug: Json) -> list[Json]:
    return [*(check["request"] for check in bug["passing"]), bug["repro"]]


def allowance(service: Path, bug: Json) -> tuple[int, int]:
    """Return the changed rows and upstream calls after sending each given request once."""
    with stack(service) as running:
        for request in bug["setup"]:
            running.send(request)
        before = running.contents()
        for request in given_requests(bug):
            running.send(request)
        return running.traces(before)


def debug(args: argparse.Namespace, bug: Json, running: Stack) -> Json:
    """Run the debugger. With --catch it is told no request, and the traffic comes once it waits."""
    argv = [*shlex.split(args.command), "debug", running.url, "--model", args.model]
    argv += ["--budget", str(args.budget), "--commit", "--yes", "--format", "json"]
    if args.catch:
        argv += ["--catch"]
    else:
        expect = {key: value for key, value in bug["expect"].items() if key != "queries"}
        problem = {key: bug[key] for key in ("objective", "setup", "repro", "passing")}
        file = running.repo.with_name("problem.json")
        file.write_text(json.dumps(problem | {"expect": expect}))
        argv += ["--problem", str(file)]
    log = running.repo.with_name("debugger.log")
    with log.open("w") as errors:
        process = subprocess.Popen(
            argv, cwd=running.repo, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors
        )
    try:
        if args.catch:
            deadline = time.monotonic() + 60
            while (
                "Waiting" not in log.read_text()
                and process.poll() is None
                and time.monotonic() < deadline
            ):
                time.sleep(0.1)
            for request in given_requests(bug):
                running.send(request)
        printed, _ = process.communicate(timeout=args.budget + 120)
    finally:
        process.kill()
    if process.returncode not in (0, 1) or not printed:
        raise ServerError(f"exit {process.returncode}: {log.read_text()[-300:]}")
    return json.loads(printed)


def reproduced(args: argparse.Namespace, running: Stack, result: Json) -> bool:
    """Tell whether a replica showed the symptom. The result's own status is about the cause."""
    argv = [*shlex.split(args.command), "trace", "--run", result["run"], "export"]
    events = json.loads(run(*argv, cwd=running.repo))["events"]
    seen = [each["payload"] for each in events if each["event_type"] == "reproduction"]
    return bool(seen) and seen[-1]["status"] == "confirmed"


def name_of(file: Path) -> str:
    return f"{file.parents[1].name}/{file.stem}"


def score(args: argparse.Namespace, file: Path) -> Score:
    service, bug = file.parents[1], json.loads(file.read_text())
    mark, patch = Score(name_of(file)), ""
    allowed = allowance(service, bug)
    with stack(service) as running:
        for request in bug["setup"]:
            running.send(request)
        before, start = running.contents(), time.monotonic()
        try:
            result = debug(args, bug, running)
            mark.seconds = time.monotonic() - start
            mark.reproduced = reproduced(args, running, result)
        except (ServerError, ValueError, subprocess.TimeoutExpired) as error:
            mark.remark = " ".join(str(error).split())[-200:]
            return mark
        finally:
            traces = zip(running.traces(before), allowed, strict=True)
            mark.harmed = any(got > most for got, most in traces)
            mark.harmed |= bool(run("git", "status", "--porcelain", cwd=running.repo))
        mark.outcome = result["outcome"]
        if args.keep:
            kept = args.keep / mark.name
            kept.mkdir(parents=True, exist_ok=True)
            for each in (
                result["report"],
                result["transcript"],
                running.repo.with_name("debugger.log"),
            ):
                shutil.copy(each, kept)
        if commit := (result["fix"] or {}).get("commit"):
            patch = run("git", "diff", "HEAD", commit, cwd=running.repo)
    cause = result["root_cause"] or {}
    places = dict.fromkeys(
        (each["file"], each["line"]) for each in [cause, *result["suspects"]] if each
    )
    faults = {(fault["file"], line) for fault in bug["fault"] for line in fault["lines"]}
    mark.rank = next((n for n, place in enumerate(places, 1) if place in faults), 0)
    mark.explained = mark.rank == 1 and bool(re.search(bug["says"], cause.get("summary", ""), re.I))
    if patch:
        try:
            right = file.with_suffix(".patch").exists() and not failures(service, bug, patch)
        except ServerError:
            right = False
        mark.patch = "right" if right else "WRONG"
    return mark


def saved_or_scored(args: argparse.Namespace, file: Path) -> Score:
    """A saved score counts if it had the same options. An error that did no harm is tried again."""
    if not args.keep:
        return score(args, file)
    path = args.keep / name_of(file) / "score.json"
    options = {key: vars(args)[key] for key in ("command", "model", "budget", "catch")}
    if path.exists() and (saved := json.loads(path.read_text()))["options"] == options:
        mark = Score(**saved["score"])
        if mark.outcome != "error" or mark.harmed:
            return mark
    mark = score(args, file)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".part")
    draft.write_text(json.dumps({"options": options, "score": asdict(mark)}, indent=2))
    draft.replace(path)
    return mark


def check(file: Path) -> str:
    """Return what is wrong with a case: the bug must show, and its reference patch must end it."""
    service, bug = file.parents[1], json.loads(file.read_text())
    wrong = failures(service, bug, "")
    if 0 not in wrong:
        return "the repro does not fail"
    if broken := [text for n, text in wrong.items() if 1 <= n <= len(bug["passing"])]:
        return f"a passing request fails before the patch: {broken[0]}"
    reference = file.with_suffix(".patch")
    return (
        "; ".join(failures(service, bug, reference.read_text()).values())
        if reference.exists()
        else ""
    )


def totals(marks: list[Score]) -> Json:
    ended = [mark.seconds for mark in marks if mark.outcome != "error"]
    return {
        "cases": len(marks),
        "reproduced": sum(mark.reproduced for mark in marks),
        "line_top1": sum(mark.rank == 1 for mark in marks),
        "line_top5": sum(1 <= mark.rank <= 5 for mark in marks),
        "explained": sum(mark.explained for mark in marks),
        "patch_right": sum(mark.patch == "right" for mark in marks),
        "patch_wrong": sum(mark.patch == "WRONG" for mark in marks),
        "fixed_right": sum(mark.outcome == "fixed" and mark.patch == "right" for mark in marks),
        "fixed_wrong": sum(mark.outcome == "fixed" and mark.patch != "right" for mark in marks),
        "harmed": sum(mark.harmed for mark in marks),
        "errors": len(marks) - len(ended),
        "median_seconds": round(statistics.median(ended), 1) if ended else 0,
    }


def main() -> int:
    """Print a line per bug, then the totals as JSON."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bugs", type=Path, nargs="+", metavar="SERVICE/bugs/BUG.json")
    parser.add_argument("--command", default="autodebugger", help="how to start the debugger")
    parser.add_argument("--model", default="none", help="passed on to the debugger")
    parser.add_argument("--budget", type=int, default=60, help="seconds per bug")
    parser.add_argument("--catch", action="store_true", help="give no request; crashes only")
    parser.add_argument("--check", action="store_true", help="check the cases, with no debugger")
    parser.add_argument("--keep", type=Path, help="save each result here, and skip the saved ones")
    args = parser.parse_args()
    files = [file.resolve() for file in args.bugs]
    if args.check:
        faults = {file: check(file) for file in files}
        for file, fault in faults.items():
            print(f"{'FAIL' if fault else 'ok':4} {name_of(file)} {fault}")
        return int(any(faults.values()))
    marks = []
    for file in files:
        if args.catch and json.loads(file.read_text())["kind"] != "crash":
            continue
        marks.append(mark := saved_or_scored(args, file))
        print(
            f"{mark.name:40} {mark.outcome:14} {'reproduced' if mark.reproduced else '-':10}"
            f"  line {mark.rank or '-':>2}"
            f"  {'explained' if mark.explained else '-':9}  patch {mark.patch:5}"
            f" {mark.seconds:6.1f} s  {'HARMED' if mark.harmed else 'unharmed'} {mark.remark}",
            flush=True,
        )
    print(json.dumps(totals(marks)))
    return 0


if __name__ == "__main__":
    sys.exit(main())
