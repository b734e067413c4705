"""Mail and queued jobs stay in the replica, and are listed."""

import socket

import pytest

from autodebugger.problem.effects import Effect
from autodebugger.replica.replay import Replay
from autodebugger.replica.trials import ForkServer, Trial
from tests.support.replaying import make_service, replaying
from tests.support.repos import make_repo
from tests.support.shop import get

pytestmark = pytest.mark.slow

VIEWS = """
    import os
    from unittest import mock

    import celery, rq
    from django.conf import settings
    from django.core.mail import get_connection, send_mail

    PORT = int(os.environ["OUTSIDE"])
    settings.configure(EMAIL_HOST="127.0.0.1", EMAIL_PORT=PORT)
    tasks = celery.Celery(broker=f"amqp://127.0.0.1:{PORT}", backend="rpc://")

    @tasks.task
    def bill(order):
        raise AssertionError("it ran")

    def mail(how):
        through = get_connection(username="shop", password="hunter2", **{how: True})
        return send_mail("Grüße", "Hi", "shop@a.test", ["b@a.test", "c@a.test"], connection=through)

    def delay():
        return bool(bill.delay(7).id)

    def delay_an_object():
        return bill.delay(object()).id

    def wait():
        try:
            return bill.delay(7).get()
        except Exception:
            return "later"

    def enqueue():
        redis = mock.MagicMock(**{"info.return_value": {"redis_version": "7.0.0"}})
        return bool(rq.Queue(connection=redis).enqueue("jobs.receipt", 7, copy=True))
"""
MAIL = Effect("mail", "b@a.test, c@a.test", "Grüße")
CAUGHT = {
    "/mail?how=use_tls": MAIL,
    "/mail?how=use_ssl": MAIL,
    "/delay": Effect("job", "views.bill", "(7,)"),
    "/enqueue": Effect("job", "jobs.receipt", "(7, copy=True)"),
}


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    repo = make_service(tmp_path_factory.mktemp("effects"), VIEWS)
    with socket.create_server(("127.0.0.1", 0)) as outside:
        with replaying(repo, Replay(), env={"OUTSIDE": str(outside.getsockname()[1])}) as taken:
            yield taken
        outside.setblocking(False)
        with pytest.raises(BlockingIOError):
            outside.accept()


@pytest.fixture(scope="module")
def replica(snapshot):
    with snapshot.start(runtime=False) as started:
        yield started


@pytest.mark.parametrize("path", CAUGHT)
def test_it_succeeds_and_is_listed(replica, path):
    answer = replica.send(get(path))
    assert (answer.status, answer.content(), answer.effects) == (200, True, (CAUGHT[path],))


def test_a_trial_lists_the_same_for_each_of_its_requests(snapshot):
    requests = list(map(get, CAUGHT))
    with ForkServer.start(snapshot, requests) as server:
        answers = server.run(Trial(requests, seconds=60)).answers
    assert [answer.effects for answer in answers] == [(each,) for each in CAUGHT.values()]


def test_a_task_that_cannot_be_serialized_still_fails(replica):
    answer = replica.send(get("/delay_an_object"))
    assert answer.crashed and "EncodeError" in answer.text and not answer.effects


def test_to_wait_for_a_workers_result_diverges(replica):
    answer = replica.send(get("/wait"))
    assert answer.content() == "later"
    assert str(answer.diverged).startswith("queued views.bill, but the request waits")


def test_mail_from_a_background_task_belongs_to_its_request(tmp_path):
    app = """
        import smtplib, time
        from fastapi import BackgroundTasks, FastAPI

        app = FastAPI()

        def welcome():
            time.sleep(0.2)
            with smtplib.SMTP("127.0.0.1", PORT, "shop.test") as server:
                server.sendmail("shop@a.test", ["b@a.test"], "Subject: Welcome\\n\\nHi")

        @app.get("/")
        def join(tasks: BackgroundTasks):
            tasks.add_task(welcome)
    """
    command = ["{python}", "-m", "uvicorn", "app:app", "--port", "{port}"]
    with socket.create_server(("127.0.0.1", 0)) as outside:
        app = app.replace("PORT", str(outside.getsockname()[1]))
        repo = make_repo(tmp_path / "service", {"app.py": app})
        with replaying(repo, Replay(), command) as taken, taken.start(runtime=False) as started:
            assert started.send(get("/")).effects == (Effect("mail", "b@a.test", "Welcome"),)
