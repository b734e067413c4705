"""A replica lives at the time of its capture, and has its luck."""

import json
from datetime import UTC, datetime

import pytest

from autodebugger.problem.exchange import Scenario
from autodebugger.replica.replay import RecordedInputs, Replay
from autodebugger.replica.reproduction import choose, try_starts
from autodebugger.replica.trials import ForkServer, Trial
from tests.support.pythons import VERSIONS, find_python
from tests.support.replaying import make_service, replaying, returned
from tests.support.shop import get

pytestmark = pytest.mark.slow

STARTED = datetime(2024, 1, 15, 12, tzinfo=UTC).timestamp()
AT = datetime(2024, 2, 29, 20, 0, tzinfo=UTC).timestamp()
VIEWS = """
    import logging, pickle, random, secrets, sqlite3, threading, time, uuid
    from datetime import date, datetime, timezone
    from time import time as bare

    IMPORTED = date.today()

    class Moment(datetime):
        converter = time.gmtime

    def days():
        now = sqlite3.connect(":memory:").execute("select date('now')").fetchone()[0]
        record = logging.makeLogRecord({})
        return {
            "imported": str(IMPORTED),
            "local": [str(each)[:10] for each in (
                datetime.now(), datetime.today(), date.today(), time.strftime("%F"),
                logging.Formatter().formatTime(record),
            )],
            "utc": [str(each)[:10] for each in (
                datetime.utcnow(), datetime.now(tz=timezone.utc), now,
                time.strftime("%F", Moment.now().converter()),
            )],
        }

    def seconds():
        return [bare(), time.time_ns() / 1e9, time.clock_gettime(time.CLOCK_REALTIME)]

    def unbroken():
        before, wall = time.monotonic(), time.time()
        threading.Event().wait(0.05)
        now = datetime.now()
        return [
            time.monotonic() - before >= 0.04,
            time.time() - wall >= 0.04,
            type(now) is datetime and type(Moment.now()) is Moment and type(date.today()) is date,
            pickle.loads(pickle.dumps(now)) == now,
            pickle.loads(pickle.dumps([datetime.now, time.time])) == [datetime.now, time.time],
        ]

    def luck():
        return [random.random(), random.randrange(2**20), secrets.token_hex(), str(uuid.uuid4())]

    def ticket(price):
        return {"id": str(uuid.uuid4()), "key": secrets.token_urlsafe(), "price": int(price)}
"""
DAYS = {"imported": "2024-01-15", "local": ["2024-03-01"] * 5, "utc": ["2024-02-29"] * 4}


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    return make_service(tmp_path_factory.mktemp("clock"), VIEWS)


@pytest.mark.parametrize("version", VERSIONS)
def test_every_way_to_ask_the_time_gives_the_captures_and_nothing_else_changes(repo, version):
    command = [find_python(version), "app.py", "{port}"]
    with (
        replaying(repo, Replay(STARTED, AT, "JST-9"), command) as snapshot,
        snapshot.start(runtime=False) as replica,
    ):
        assert returned(replica, "/seconds") == pytest.approx([AT] * 3, abs=30)
        assert returned(replica, "/days") == DAYS
        assert returned(replica, "/unbroken") == [True] * 5


def test_each_trial_starts_at_the_captures_time_again(repo):
    slow, ask = [get("/unbroken")] * 10 + [get("/seconds")], [get("/seconds")]
    with (
        replaying(repo, Replay(STARTED, AT, "JST-9")) as snapshot,
        ForkServer.start(snapshot, ask) as server,
    ):
        later, anew = (json.loads(server.run(Trial(each)).answers[-1].text) for each in (slow, ask))
        imported_anew = server.run(Trial([get("/days")], fresh=True)).answers[0]
    assert AT <= anew[0] < later[0]
    assert imported_anew.content() == DAYS


def test_the_captured_request_alone_gets_its_draws_and_secrets_stay_unpredictable(repo):
    luck = get("/luck")
    replay = Replay(recorded=[RecordedInputs(luck, AT, 0.1, ())], draws=[[[], 0.25], [[21], 77]])
    with replaying(repo, replay) as snapshot, ForkServer.start(snapshot, [luck]) as server:
        other, first, again = server.run(Trial([get("/luck?"), luck, luck])).answers
        with snapshot.start(runtime=False) as replica:
            cold = returned(replica, "/luck")
    assert first.content()[:2] == cold[:2] == [0.25, 77]
    assert 0.25 not in (other.content()[0], again.content()[0])
    assert not {*cold[2:]} & {*first.content()[2:]}


def test_random_ids_in_an_answer_are_noise_but_another_value_is_not(repo):
    scenario = Scenario(get("/ticket?price=5"))
    with replaying(repo, Replay()) as snapshot:
        with snapshot.start(runtime=False) as replica:
            live, other = (replica.send(get(f"/ticket?price={price}")) for price in (5, 6))
        starts = try_starts(snapshot, scenario)
        assert choose(starts, scenario, live).confirmed
        assert not choose(starts, scenario, other).confirmed
