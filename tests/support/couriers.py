"""A service that makes one mistake twice, far from the answer, and has another fault besides."""

from autodebugger.investigation.playbook import investigate
from autodebugger.investigation.result import finish_run
from autodebugger.journal.facts import RunStarted
from autodebugger.problem.statement import problem_from_data
from autodebugger.session.run import User
from autodebugger.session.runs import redactor_for, start_session
from autodebugger.settings import Settings
from autodebugger.settings.workspace import Workspace

SERVER = ["{python}", "app.py", "{port}"]
FILES = {
    "rates.py": """
        def parcel_band(grams):
            if grams > 2000:
                return 3
            return 2


        def pallet_band(kilos):
            if kilos > 500:
                return 9
            return 4


        def priced(band, miles, express):
            base = band * 137
            distance = miles * band
            net = base + distance
            total = net + 59
            if express:
                return max(total, 1500)
            return total
        """,
    "app.py": """
        import json
        import sys
        from urllib.parse import parse_qsl
        from wsgiref.simple_server import make_server

        from rates import pallet_band, parcel_band, priced

        BANDS = {"/parcel": parcel_band, "/pallet": pallet_band}


        def app(environ, start_response):
            query = dict(parse_qsl(environ["QUERY_STRING"]))
            band = BANDS.get(environ["PATH_INFO"], int)(int(query.get("weight", 0)))
            cents = priced(band, int(query.get("miles", 0)), "express" in query)
            start_response("200 OK", [("Content-Type", "application/json")])
            return [json.dumps({"cents": cents}).encode()]


        if __name__ == "__main__":
            make_server("127.0.0.1", int(sys.argv[1]), app).serve_forever()
        """,
}


def _problem(objective, path, cents, *passing):
    return {
        "objective": objective,
        "repro": {"path": path},
        "expect": {"status": 200, "json": {"cents": cents}},
        "passing": [{"request": each} for each in passing],
    }


PARCEL = _problem("A parcel is too cheap", "/parcel?weight=2000&miles=80", 710)
PALLET = _problem("A pallet is too cheap", "/pallet?weight=500&miles=60", 1832)
EXPRESS = _problem("A parcel is too dear", "/parcel?weight=300&miles=80&express=1", 493)


def debugged(repo, url, data, **settings):
    """A whole run of the playbook, in the repo's own journal."""
    chosen, problem = Settings(**settings), problem_from_data(data, url)
    started = RunStarted(
        command="debug",
        repo=str(repo),
        objective=problem.objective,
        url=url,
        problem=problem.stored(redactor_for(chosen)),
    )
    user = User(yes=True, allowed=frozenset({"unconfined"}))
    with start_session(Workspace.of(repo), chosen, started, user, problem.scenario) as session:
        investigate(session, problem, 240)
        finish_run(session.run)
    return session
