"""AD_DATABASE_URL: a real PostgreSQL behind a cable that can be pulled."""

import select
import socket
import socketserver
import threading
from contextlib import closing, suppress
from urllib.parse import urlsplit

import pytest

from autodebugger.jobs.pastruns import note_repo
from autodebugger.journal import team
from autodebugger.journal.facts import Progress, RunStarted
from autodebugger.journal.spool import SUFFIX, Spool
from autodebugger.journal.trace.replay import replay
from autodebugger.session.run import User
from autodebugger.session.runs import reopen_session, start_session
from autodebugger.settings import Settings, load_settings
from autodebugger.settings.workspace import Workspace
from autodebugger.support.errors import InputError, UnreachableError
from tests.support import postgres
from tests.support.journals import answer, store_at
from tests.support.repos import git, make_repo


class Cable(socketserver.ThreadingTCPServer):
    """Passes bytes to and from the database while it is plugged in."""

    daemon_threads = True

    def __init__(self, direct):
        super().__init__(("127.0.0.1", 0), None)
        self.direct, self.port = direct, urlsplit(direct).port
        self.url = direct.replace(f":{self.port}/", f":{self.server_address[1]}/")
        self.plugged = True
        self.frozen = False
        """Whether statements vanish, while connections are still made."""
        self.pull_after = None
        """A word from the database that never arrives: the cable is pulled instead."""

    def finish_request(self, client, address):
        with socket.create_connection(("127.0.0.1", self.port)) as server, suppress(OSError):
            other = {client: server, server: client}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                for end in select.select(list(other), [], [])[0]:
                    data = end.recv(1 << 16)
                    if end is server and self.pull_after and self.pull_after in data:
                        self.plugged, self.pull_after = False, None
                    if not data or not self.plugged:
                        return
                    if not (self.frozen and data[:1] in b"QP"):
                        other[end].sendall(data)


@pytest.fixture
def cable(monkeypatch):
    with Cable(postgres.new_database()) as cable:
        threading.Thread(target=cable.serve_forever, args=[0.02]).start()
        monkeypatch.setenv("AD_DATABASE_URL", cable.url)
        monkeypatch.setattr(team, "RETRY_SECONDS", 0)
        monkeypatch.setattr(team, "PATIENCE", 0)
        yield cable
        cable.shutdown()


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.chdir(make_repo(tmp_path / "shop", {"app.py": ""}))
    return tmp_path / "shop"


def begin(repo, settings=None):
    started = RunStarted(command="debug", repo=str(repo))
    return start_session(Workspace.of(repo), settings or load_settings(repo), started, User())


def reopen(repo, session):
    return reopen_session(Workspace.of(repo), load_settings(repo), session.run.id, User())


def test_the_team_gets_stand_ins_and_the_owner_goes_on_with_real_values(cable, repo):
    real = "lovelace@example.org has the phone +14155552671"
    with begin(repo) as session:
        session.run.say(real)
        cable.plugged = False
        session.run.say(real)
        cable.plugged = True
        assert session.run.journal.events[-1].payload["text"] == real

    first, second = said(cable, session.run.id)
    assert first == second
    assert (len(first), "lovelace" in first, "5552671" in first) == (len(real), False, False)
    with reopen(repo, session) as again:
        assert again.run.journal.events[-1].payload["text"] == real


def said(cable, run_id):
    """What the database itself holds of a run, which must replay."""
    with closing(store_at(cable.direct)) as store:
        assert replay(store, run_id).difference is None
        return [event.payload.get("text") for event in store.events(run_id)[1:]]


def unsent(repo):
    return list((repo / ".autodebugger").glob("unsent/*"))


def listed(*words):
    return [run["run"] for run in answer("runs", *words)["runs"]]


def test_every_clone_sees_a_projects_runs_and_no_other_project_does(cable, repo, tmp_path):
    with begin(repo) as session:
        session.run.say("hello")
    git(tmp_path, "clone", "--quiet", repo, "clone")
    make_repo(tmp_path / "other", {"other.py": ""})
    assert listed("--repo", tmp_path / "clone") == [session.run.id]
    assert answer("trace", "validate", "--repo", tmp_path / "clone")["events"] == 2
    assert listed("--repo", tmp_path / "other") == []
    assert not Workspace.of(repo).journal.exists()


def test_a_file_called_head_does_not_make_it_another_project(cable, repo):
    with begin(repo) as session:
        session.run.say("hello")
    (repo / "HEAD").touch()
    assert listed() == [session.run.id]


def test_an_unsent_file_whose_number_is_no_pid_is_taken(tmp_path):
    (stray := tmp_path / f"20260301120000-copy{SUFFIX}").touch()
    spool = Spool(tmp_path)
    assert [spool.take(stray)] == spool.files() != [stray]


def test_a_run_outlives_an_outage_and_catches_up(cable, repo, caplog):
    with begin(repo) as session:
        session.run.say("before")
        cable.plugged = False
        for n in range(35):
            session.run.say(str(n))
        assert said(cable, session.run.id) == ["before"]
        assert len(session.run.journal.across(Progress.TYPE)) == 36
        assert answer("trace", "slice", "e37")["events"][0]["payload"]["text"] == "34"
        cable.plugged = True
        session.run.say("after")
        assert not unsent(repo)
        session.run.say("again")
    assert said(cable, session.run.id) == ["before", *map(str, range(35)), "after", "again"]
    assert answer("replay")["saved_states"] == 1
    assert caplog.text.count("and sent later") == 1


@pytest.mark.slow
def test_a_database_that_takes_packets_and_never_answers_holds_no_run(cable, repo, monkeypatch):
    with begin(repo) as session:
        with monkeypatch.context() as impatient:
            impatient.setattr("autodebugger.journal.postgres.ANSWER_SECONDS", 0.2)
            cable.frozen = True
            session.run.say("frozen")
        assert unsent(repo)
        cable.frozen = False
        session.run.say("thawed")
    assert said(cable, session.run.id) == ["frozen", "thawed"]


def test_a_run_made_and_resumed_in_an_outage_is_sent_by_the_next_command(cable, repo):
    cable.plugged = False
    with begin(repo) as session:
        session.run.say("one")
    with unsent(repo)[0].open("a") as file:
        file.write('{"run_id": "cut short by a ki')
    with reopen(repo, session) as again:
        again.run.say("two")
    assert listed() == [session.run.id]
    cable.plugged = True
    assert listed() == [session.run.id]
    assert said(cable, session.run.id) == ["one", "two"]
    assert not unsent(repo)


def test_an_event_whose_commit_was_not_acknowledged_is_stored_once(cable, repo):
    with begin(repo) as session:
        cable.pull_after = b"COMMIT"
        session.run.say("once")
        assert said(cable, session.run.id) == ["once"]
        assert unsent(repo)
        session.run.say("next")
        cable.plugged = True
    assert said(cable, session.run.id) == ["once", "next"]
    assert listed() == [session.run.id]


def test_what_a_failover_lost_is_sent_again(cable, repo):
    with begin(repo) as session:
        session.run.say("lost")
        postgres.sql(cable.direct, "DELETE FROM events WHERE id = 'e2'")
        session.run.say("next")
    assert said(cable, session.run.id) == ["lost", "next"]


def test_a_run_that_went_two_ways_keeps_both(cable, repo, tmp_path, caplog):
    git(tmp_path, "clone", "--quiet", repo, "clone")
    with begin(repo) as session:
        cable.plugged = False
        session.run.say("here")
        direct = Settings(database_url=cable.direct)
        with reopen_session(
            Workspace.of(tmp_path / "clone"), direct, session.run.id, User()
        ) as theirs:
            theirs.run.say("there")
        cable.plugged = True
        session.run.say("still here")
    (split,) = set(listed()) - {session.run.id}
    assert said(cable, session.run.id) == ["there"]
    assert said(cable, split) == ["here", "still here"]
    assert f"kept as the run {split}" in caplog.text
    assert answer("trace", "validate", "--run", session.run.id)["events"] == 2


def test_a_database_that_is_away_is_not_taken_for_an_empty_one(cable, repo):
    cable.plugged = False
    with pytest.raises(UnreachableError, match=r"Cannot use the journal postgresql://127\.0\.0\.1"):
        listed()


def test_an_unsent_run_is_found_from_the_folder_that_it_was_started_in(cable, repo, tmp_path):
    cable.plugged = False
    note_repo(other := make_repo(tmp_path / "other", {"other.py": ""}))
    with begin(other) as session:
        assert listed() == [session.run.id]


def test_a_wrong_password_stops_a_run_at_once_and_is_not_shown(repo):
    url = postgres.new_database().replace("postgres@", "guarded:wr0ng-pa55@")
    with pytest.raises(UnreachableError, match="password authentication failed") as refused:
        begin(repo, Settings(database_url=url))
    assert "wr0ng-pa55" not in str(refused.value)
    assert not unsent(repo)


@pytest.mark.parametrize(
    "url",
    [
        "mysql://ann:pa55@127.0.0.1/db",
        "pa55",
        "postgresql://ann:x@pa55@127.0.0.1/db",
        "postgresql://ann:pa55/x@127.0.0.1/db",
        "postgresql://127.0.0.1/db?pa55=1",
        "postgresql://127.0.0.1:pa55/db",
    ],
)
def test_a_malformed_url_is_refused_without_being_shown(repo, url):
    with pytest.raises(InputError, match="not a PostgreSQL URL") as refused:
        begin(repo, Settings(database_url=url))
    assert "pa55" not in str(refused.value)
