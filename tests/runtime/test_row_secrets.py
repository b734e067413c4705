"""A snapshot of rows that are plain tuples."""

from autodebugger.problem.exchange import Scenario
from autodebugger.session.run import User
from autodebugger.target.client import send
from autodebugger.target.probe_files import ProbeRequest
from tests.support.puppet import puppet
from tests.support.repos import make_repo
from tests.support.shop import debugging, get

TOKEN = "lemur-8841"
MEMBERS = f"""
    import sqlite3

    db = sqlite3.connect(":memory:")
    db.execute("create table members (name, api_token)")
    db.execute("insert into members values ('Marla', '{TOKEN[:5]}' || '{TOKEN[5:]}')")
"""


def test_a_probe_set_by_hand_hides_a_column_that_its_function_selects(tmp_path):
    with puppet(tmp_path) as live:
        name = live.module(f"""{MEMBERS}
    def main():
        row = db.execute("SELECT coalesce(name, ''), m.api_token FROM members m").fetchone()
        copy = row[1]
        return 1
        """)
        probe = live.probe(name, "main")
        live("m.main()")
        shown = str(live.snapshots(probe))
    assert "Marla" in shown and TOKEN not in shown


def test_a_runs_probe_hides_a_column_that_the_recording_hid(tmp_path):
    app = f"""{MEMBERS}
    import sys
    from wsgiref.simple_server import make_server

    def app(environ, start_response):
        rows = db.execute("select * from members").fetchall()
        start_response("200 OK", [])
        return [b"%d" % len(rows)]

    make_server("127.0.0.1", int(sys.argv[1]), app).serve_forever()
    """
    user = User(allowed=frozenset({"attach", "unconfined"}))
    with debugging(make_repo(tmp_path, {"app.py": app}), Scenario(get("/")), user=user) as session:
        session.localizer.record_live()
        session.probes.add(ProbeRequest(target="app.py:app"), on_replica=False)
        send(session.url, get("/"), 30)
        shown = str([each.data for each in session.probes.new_snapshots((), 30, 5).snapshots])
    assert "Marla" in shown and TOKEN not in shown
