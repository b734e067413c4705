"""Score `incident` on varied forms of the demo's incidents, and on a healthy service.

    uv run python benchmarks/incidents/run.py [--seeds 4] [--model NAME] [--only SCENARIO]

A seed varies the log's format and zone, the metrics' names, the pool's size and the timing.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from autodebugger.incident.demo import staging


@dataclass(frozen=True)
class Truth:
    """Judged on words, so that a model's diagnosis is scored like the playbook's."""

    says: str
    """What the cause must say."""
    wrong: str
    """The wrong leads. The cause must name none, and one of them must have been rejected."""
    commit: str = ""
    """The subject of the commit that brought it."""


TRUTHS = {
    "log_spike": Truth(r"\bpool\b", "traffic rose|reword|recommendations"),
    "performance": Truth("memory.*leak|leak.*memory", "traffic rose|recommendations", "receipts"),
    "slow_query": Truth(r"\bindex\b", "reword|recommendations", "discounts"),
    "bad_config": Truth(
        r"(?=.*(hang|time.? out))(?=.*(config|address|url))",
        "itself is down|traffic rose",
        "gateway",
    ),
    "healthy": None,
}


@dataclass(frozen=True)
class Score:
    scenario: str
    right: bool
    named: bool
    cited: bool
    lead_rejected: bool
    commit: bool
    said: str


def judge(scenario, result):
    truth, cause = TRUTHS[scenario], result["root_cause"]
    said = f"{cause['summary']} {cause['model_words']}" if cause else result["outcome"]
    if not (truth and cause):
        return Score(scenario, not truth and not cause, bool(cause), False, False, False, said)

    def has(pattern, text):
        return bool(re.search(pattern, text, re.IGNORECASE))

    rejected = [each["statement"] for each in result["hypotheses"] if each["state"] == "rejected"]
    return Score(
        scenario,
        right=has(truth.says, said) and not has(truth.wrong, said),
        named=True,
        cited=bool(result["incident"]["evidence"]),
        lead_rejected=any(has(truth.wrong, statement) for statement in rejected),
        commit=has(truth.commit, said) if truth.commit else not result["incident"]["commit"],
        said=said,
    )


def diagnose(scenario, seed, model, folder):
    repo = Path(folder, f"{scenario}-{seed}").resolve()
    repo.mkdir(parents=True)
    with staging(scenario, repo, seed) as staged:
        argv = [sys.executable, "-m", "autodebugger", "incident", staged.text, "--yes"]
        argv += ["--format=json", f"--model={model}", f"--project={repo}"]
        argv += [f"--file={path}" for path in staged.files]
        argv += [f"--base-context={path}" for path in staged.documents]
        settings = {
            f"AD_{name.upper()}": json.dumps(value) if isinstance(value, dict) else ",".join(value)
            for name, value in staged.settings.items()
        }
        done = subprocess.run(argv, env=os.environ | settings, capture_output=True, text=True)
    (repo / "var" / "progress.txt").write_text(done.stderr, encoding="utf-8")
    if not done.stdout:
        return Score(scenario, False, False, False, False, False, done.stderr.strip()[-300:])
    return judge(scenario, json.loads(done.stdout))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=4, help="forms of each scenario")
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--model", default="none")
    parser.add_argument("--only", choices=TRUTHS, action="append")
    parser.add_argument("--jobs", type=int, default=4)
    parser.add_argument("--keep", metavar="DIR", help="keep the staged repos there")
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.seeds)
    cases = [(name, seed) for seed in seeds for name in given.only or TRUTHS]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(given.jobs) as pool:
        folder = given.keep or scratch
        scores = list(pool.map(lambda case: diagnose(*case, given.model, folder), cases))

    print("| Scenario | Right | Wrong cause | Cited | Wrong lead rejected | Commit right |")
    print("|---|---|---|---|---|---|")
    for name in given.only or TRUTHS:
        own = [score for score in scores if score.scenario == name]
        counts = [sum(s.right for s in own), sum(s.named and not s.right for s in own)]
        if TRUTHS[name]:
            counts += [
                sum(getattr(s, k) for s in own) for k in ("cited", "lead_rejected", "commit")
            ]
        cells = [f"{count}/{len(own)}" for count in counts] + [""] * (5 - len(counts))
        print(f"| `{name}` | {' | '.join(cells)} |")
    for (name, seed), score in zip(cases, scores, strict=True):
        if not score.right or (TRUTHS[name] and not score.commit):
            print(f"{name}, seed {seed}: {score.said}", file=sys.stderr)


if __name__ == "__main__":
    main()
