#!/usr/bin/env python3
"""Show what each kind of evidence adds to the ranking.

Each case is investigated once, in this process. Its clues are then ranked again with kinds left
out. Unlike the other scripts here, this one imports the debugger.
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from score import Span, fault_places, first_hit, function_at, problem_of, statement_at
from stage import Case, load_case, stage
from verify import HOST, send, serve

from autodebugger.investigation.playbook import investigate
from autodebugger.jobs.place import open_workspace
from autodebugger.journal.facts import RunStarted
from autodebugger.localize.ranking import Evidence, rank
from autodebugger.localize.statements import Place
from autodebugger.problem.statement import problem_from_flags
from autodebugger.session.debug_session import DebugSession
from autodebugger.session.run import Run, User
from autodebugger.session.runs import redactor_for, start_session

TRIALS = {"experiment", "patch"}
LEFT_OUT = {
    "All": set(),
    "Without patches": {"patch"},
    "Without contrast": {"contrast", "only failing", "beside"},
    "Without the traceback": {"traceback"},
    "Without flow": {"flow"},
    "Without origins": {"origin"},
}


@dataclass
class Studied:
    """One case's clues, with the statement and the function of each place and of each fault."""

    clues: list[Evidence]
    spans: dict[Place, tuple[Span, Span]]
    faults: list[tuple[Span, Span]]

    @classmethod
    def of(cls, case: Case, session: DebugSession) -> Studied:
        localization, repo = session.localizer.localization(), session.run.workspace.repo

        def spans(place: tuple[str, int]) -> tuple[Span, Span]:
            return statement_at(repo, place), function_at(repo, place)

        places = {suspect.place: spans(suspect.place) for suspect in localization.suspects()}
        return cls(list(localization.evidence), places, [*map(spans, fault_places(case))])

    def ranks(self, without: Collection[str]) -> tuple[int, int]:
        """Of the right line and of the right function."""
        clues = (c for c in self.clues if c.kind not in without and c.place in self.spans)
        ranked = [self.spans[suspect.place] for suspect in rank(clues)]
        line, function = (
            first_hit((span[n] for span in ranked), (span[n] for span in self.faults))
            for n in (0, 1)
        )
        return line, function


@contextmanager
def investigated(case_dir: Path, budget: float, bare: bool) -> Iterator[Run]:
    case = load_case(case_dir)
    with tempfile.TemporaryDirectory() as scratch:
        repo, file = Path(scratch, "service"), Path(scratch, "problem.json")
        server = stage(case_dir, repo)["server"]
        file.write_text(json.dumps(problem_of(case, bare)), encoding="utf-8")
        command = [sys.executable, "-m", "autodebugger", "run", "--repo", str(repo), "--"]
        with serve(repo, [*command, *server]) as port:
            # gunicorn listens before its worker has loaded the application.
            send(port, {"method": "GET", "path": "/no-such-page"}, timeout=60)
            for request in case["setup"]:
                send(port, request)
            problem = problem_from_flags(f"http://{HOST}:{port}", problem_file=file)
            settings, workspace = open_workspace(repo)
            started = RunStarted(command="debug", repo=str(repo), url=problem.url)
            user, redactor = User(yes=True), redactor_for(settings)
            with start_session(
                workspace, settings, started, user, problem.scenario, redactor
            ) as session:
                investigate(session, problem, budget)
                yield session


def table(cases: Sequence[Studied]) -> Iterator[str]:
    """Each cell is "right function first / right line in the first five"."""

    def cell(without: Collection[str]) -> str:
        ranks = [case.ranks(without) for case in cases]
        return f"{sum(f == 1 for _, f in ranks)} / {sum(1 <= line <= 5 for line, _ in ranks)}"

    yield "| Evidence | After the search | From the recordings alone |"
    yield "|---|--:|--:|"
    for name, kinds in LEFT_OUT.items():
        yield f"| {name} | {cell(kinds)} | {'' if kinds & TRIALS else cell(kinds | TRIALS)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case_dirs", type=Path, nargs="+", metavar="CASE_DIR")
    parser.add_argument("--budget", type=int, default=30, help="seconds per case")
    parser.add_argument("--bare", action="store_true", help="give it no passing requests")
    args = parser.parse_args()
    cases = []
    for case_dir in args.case_dirs:
        with investigated(case_dir, args.budget, args.bare) as session:
            cases.append(Studied.of(load_case(case_dir), session))
        print(case_dir.name, *cases[-1].ranks(()), file=sys.stderr)
    print(*table(cases), sep="\n")


if __name__ == "__main__":
    main()
