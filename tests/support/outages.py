"""Two hours of a service's logs, metrics and history, written rather than staged."""

import json
import os
import random
import subprocess
from datetime import UTC, datetime, timedelta

from autodebugger.incident.playbook import investigate_incident
from autodebugger.incident.scope import open_incident, with_sources
from autodebugger.investigation.result import finish_run
from autodebugger.journal.facts import RunStarted
from autodebugger.settings import Settings
from tests.support.repos import git, make_repo, make_session, write_files

START = datetime(2026, 3, 3, 13, tzinfo=UTC)
END = 120
"""Times are minutes from `START`."""
SOURCE = {
    "shop/cart.py": "def total(cart):\n    price = cart['price']\n    return price\n",
    "shop/mail.py": "GREETING = 'Hello'\n",
    "settings.toml": 'pool_size = 20\nledger = "http://ledger.internal:8443"\n',
}


def at(minute):
    return START + timedelta(minutes=minute)


class Outage:
    """Every log has ordinary requests, and an error that has always been there."""

    def __init__(self, folder, seed=1, *, noise=True):
        self.folder, self.random = folder, random.Random(seed)
        self.records, self.columns = [], {}
        if noise:
            self.logs("INFO", "Served cart {n} to a customer", every=0.25)
            self.logs("ERROR", "Could not send mail {n}: SMTP connection refused", every=4)

    def logs(self, level, message, start=0, end=END, *, every=0.5, **fields):
        minute = start
        while minute < end:
            self.log(minute, level, message.format(n=self.random.randrange(10**5)), **fields)
            minute += self.random.expovariate(1 / every)
        return self

    def log(self, minute, level, message, **fields):
        self.records.append((minute, level, message, fields))
        return self

    def metric(self, name, usual, changed=None, start=60, end=END, *, noise=0.06):
        """`changed` is a level, or a function of the minutes since `start`."""

        def level(minute):
            if changed is None or not start <= minute < end:
                return usual
            return changed(minute - start) if callable(changed) else changed

        self.columns[name] = [level(m) * self.random.gauss(1, noise) for m in range(END)]
        return self

    def commit(self, minute, subject, files):
        if not (self.folder / ".git").exists():
            make_repo(self.folder, SOURCE)
            self._commit(-20_000, "--amend", "--no-edit")
        write_files(self.folder, files)
        git(self.folder, "add", "--all")
        self._commit(minute, "--message", subject)
        return git(self.folder, "rev-parse", "HEAD")

    def _commit(self, minute, *words):
        env = os.environ | {"GIT_COMMITTER_DATE": at(minute).isoformat()}
        subprocess.run(["git", "commit", "--quiet", *words], cwd=self.folder, env=env, check=True)

    def write(self):
        lines = []
        for minute, level, message, fields in sorted(self.records, key=lambda r: r[0]):
            record = {"time": at(minute).isoformat(), "level": level, "message": message}
            lines.append(json.dumps(record | fields))
        rows = [",".join(["timestamp", *self.columns])]
        for minute, values in enumerate(zip(*self.columns.values(), strict=True)):
            rows.append(",".join([at(minute).isoformat(), *(f"{v:.4f}" for v in values)]))
        files = {"app.log": lines} if lines else {}
        files |= {"metrics.csv": rows} if self.columns else {}
        write_files(self.folder, {name: "\n".join(text) + "\n" for name, text in files.items()})
        return [str(self.folder / name) for name in files]

    def run(self, text, *, documents=(), include=(), **settings):
        files = self.write()
        opened = open_incident(self.folder, files=files, documents=documents, include=include)
        return opened_run(self.folder, text, opened, Settings(**settings))

    def diagnose(self, text, **given):
        return diagnosed(self.run(text, **given))


def opened_run(repo, text, opened, settings, **fields):
    session = make_session(repo, with_sources(settings, opened), **fields)
    started = session.run.record(RunStarted(command="incident", repo=str(repo), objective=text))
    session.run.record(opened, [started.id])
    return session


def diagnosed(session):
    with session:
        investigate_incident(session, 600)
        return finish_run(session.run)


def rejected(result):
    return " ".join(each.statement for each in result.hypotheses if each.state == "rejected")
