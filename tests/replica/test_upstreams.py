"""A replica's HTTP calls get what the live request's got, and reach nobody."""

import socket
from contextlib import ExitStack

import pytest

from autodebugger.problem.exchange import Expectation, Scenario
from autodebugger.replica.trials import ForkServer, Trial
from tests.support.outside import self_signed
from tests.support.replaying import COMMAND, make_service, upstream
from tests.support.repos import make_session
from tests.support.servers import serve
from tests.support.shop import get

pytestmark = pytest.mark.slow

CLIENTS = """
    import asyncio, os, ssl, urllib.request
    import aiohttp, httpx, requests

    TRUST = {True: ssl.create_default_context(cafile=os.environ["CERTIFICATE"]),
             False: ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}
    session = requests.Session()

    def by_urllib(method, url, body, seconds, trust):
        request = urllib.request.Request(url, body, method=method)
        with urllib.request.urlopen(request, timeout=seconds, context=TRUST[trust]) as got:
            return got.status, got.headers["x-plan"], got.read().hex()

    def by_requests(method, url, body, seconds, trust):
        verify = os.environ["CERTIFICATE"] if trust else requests.certs.where()
        got = session.request(method, url, data=body, timeout=seconds, verify=verify)
        return got.status_code, got.headers["x-plan"], got.text

    def by_httpx(method, url, body, seconds, trust):
        with httpx.Client(verify=TRUST[trust], timeout=seconds, follow_redirects=True) as client:
            got = client.request(method, url, content=body)
        return got.status_code, got.headers["x-plan"], got.text

    async def by_async_httpx(method, url, body, seconds, trust):
        async with httpx.AsyncClient(verify=TRUST[trust], timeout=seconds) as client:
            got = await client.request(method, url, content=body, follow_redirects=True)
        return got.status_code, got.headers["x-plan"], got.text

    async def by_aiohttp(method, url, body, seconds, trust):
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(seconds)) as client:
            async with client.request(method, url, data=body, ssl=TRUST[trust]) as got:
                return got.status, got.headers["x-plan"], await got.text()

    def outcome(client, method, url, body=None, seconds=30, trust=True):
        try:
            got = globals()[f"by_{client}"](method, url, body, seconds, trust)
            return asyncio.run(got) if asyncio.iscoroutine(got) else got
        except Exception as error:
            return f"{type(error).__module__}.{type(error).__name__}"

    def every_case(client):
        found = {}
        for scheme in ("http", "https"):
            base, closed, full = (os.environ[n] for n in (scheme.upper(), "CLOSED", "FULL"))
            paths = ("gzip", "chunks", "moved", "busy", "hang-up")
            cases = {path: ("GET", f"{base}/{path}") for path in paths}
            cases["post"] = "POST", f"{base}/echo", b"12 mugs"
            cases["head"] = "HEAD", f"{base}/plain"
            cases["refused"] = "POST", f"{scheme}://{closed}/", b"12 mugs"
            if scheme == "http":
                cases["slow"] = "GET", f"{base}/slow", None, 0.3
                cases["no connection"] = "GET", f"{scheme}://{full}/", None, 0.1
            else:
                cases["untrusted"] = "GET", f"{base}/plain", None, 30, False
            found |= {f"{scheme} {name}": outcome(client, *how) for name, how in cases.items()}
        return found

    def everything():
        clients = ("urllib", "requests", "httpx", "async_httpx", "aiohttp")
        return {client: every_case(client) for client in clients}

    def unrecorded(client):
        return outcome(client, "GET", os.environ["HTTPS"] + "/new?key=hunter2")
"""
SHOP = """
    import asyncio, base64, hashlib, hmac, json, os, random, secrets, threading, time, uuid
    from datetime import datetime, timedelta
    import aiohttp, requests

    API = os.environ["HTTP"]
    CUSTOMER = "0f8fad5b-d9cb-469f-a165-70867728950e"

    def charge(cents=500, customer=CUSTOMER, key="sk_1", days=1, to="charges", times=1):
        reference = uuid.uuid4()
        body = json.dumps({
            "cents": int(cents),
            "customer": str(uuid.uuid4()) if customer == "any" else customer,
            "reference": f"order-{reference.hex[:12]}",
            "nonce": "".join(secrets.choice("abcdefgh") for _ in range(12)),
            "expires": (datetime.now() + timedelta(days=int(days))).isoformat(),
        })
        claims = base64.urlsafe_b64encode(json.dumps({"iat": time.time()}).encode()).decode()
        headers = {
            "X-Identity": f"eyJhbGciOiJIUzI1NiJ9.{claims.rstrip('=')}.{reference.hex[::-1]}",
            "Authorization": f"Bearer {key}",
            "Idempotency-Key": secrets.token_urlsafe(),
            "X-Signature": hmac.new(b"k", body.encode(), hashlib.sha256).hexdigest(),
        }
        for _ in range(int(times)):
            got = requests.post(f"{API}/{to}?at={time.time_ns() // 1000}", body, headers=headers)
        return got.json()["reference"] == f"order-{reference.hex[:12]}"

    def upload(text="hello"):
        return requests.post(f"{API}/files", files={"file": text}).status_code

    def status(read=""):
        with requests.get(f"{API}/plain", stream=True) as got:
            return got.text if read else got.status_code

    async def async_status(read=""):
        async with aiohttp.request("GET", f"{API}/plain?async") as got:
            return await got.text() if read else got.status

    async def impatient(seconds=0.2):
        async with aiohttp.ClientSession() as client:
            try:
                await asyncio.wait_for(client.get(f"{API}/slow"), float(seconds))
            except Exception as error:
                return type(error).__name__

    def reported():
        reporter = threading.Thread(target=requests.get, args=(f"{API}/errors",), daemon=True)
        reporter.start()
        reporter.join()

    def luck():
        bucket = random.choice(range(10**9))
        drawn = [bucket, random.random()]
        login_code = random.randrange(10**9)
        return [*drawn, login_code]

    def everything():
        return [
            luck(), charge(), upload(), status(), asyncio.run(async_status()),
            asyncio.run(impatient()),
        ]
"""


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    files = self_signed(tmp_path_factory.mktemp("tls"))
    with ExitStack() as cleanup:
        plain, secure = (cleanup.enter_context(upstream(each)) for each in (None, files))
        closed = cleanup.enter_context(socket.socket())
        closed.bind(("127.0.0.1", 0))
        full = cleanup.enter_context(socket.create_server(("127.0.0.1", 0), backlog=0))
        cleanup.enter_context(socket.create_connection(full.getsockname()))
        env = {"HTTP": plain.url, "HTTPS": secure.url, "CERTIFICATE": str(files[1])}
        env |= {"CLOSED": "{}:{}".format(*closed.getsockname()), "NO_PROXY": "*", "no_proxy": "*"}
        env["FULL"] = "{}:{}".format(*full.getsockname())
        yield env, lambda: len(plain.calls) + len(secure.calls)


def recorded(folder, views, outside):
    """The live answer to `/everything`, and the snapshot of replicas that replay it."""
    (env, reached), repo = outside, make_service(folder, views)
    with (
        serve(repo, COMMAND, env=env) as server,
        make_session(repo, url=server.url, scenario=Scenario(get("/everything"))) as session,
    ):
        live = session.localizer.record_live().response
        assert live.status == 200, live
        before = reached()
        yield live.content(), session.replicas.reproduce().snapshot
        assert reached() == before > 0


class TestEachClient:
    @pytest.fixture(scope="class")
    @classmethod
    def clients(cls, tmp_path_factory, outside):
        yield from recorded(tmp_path_factory.mktemp("clients"), CLIENTS, outside)

    def test_gets_the_live_answers_and_errors_in_a_cold_start_and_in_a_trial(self, clients):
        (live, snapshot), ask = clients, [get("/everything")]
        assert live["requests"]["https post"] == [200, "gold", "12 mugs"]
        assert live["requests"]["http slow"] == "requests.exceptions.ReadTimeout"
        assert live["httpx"]["http no connection"] == "httpx.ConnectTimeout"
        with snapshot.start(runtime=False) as replica:
            cold = replica.send(ask[0])
        with ForkServer.start(snapshot, ask) as server:
            (forked,) = server.run(Trial(ask, seconds=60)).answers
        for answer in (cold, forked):
            assert (answer.diverged, answer.content()) == (None, live)
        assert cold.effects == forked.effects

    def test_diverges_at_a_new_call_though_the_error_is_caught(self, clients, outside):
        with clients[1].start(runtime=False) as replica:
            for client in clients[0]:
                answer = replica.send(get(f"/unrecorded?client={client}"))
                assert answer.status == 200 and not Expectation().met_by(answer)
                said = f"called GET {outside[0]['HTTPS']}/new, but no such call was recorded"
                assert str(answer.diverged) == said


class TestMatching:
    @pytest.fixture(scope="class")
    @classmethod
    def shop(cls, tmp_path_factory, outside):
        yield from recorded(tmp_path_factory.mktemp("shop"), SHOP, outside)

    @pytest.fixture(scope="class")
    @classmethod
    def replica(cls, shop):
        with shop[1].start(runtime=False) as started:
            yield started

    def test_what_differs_by_chance_is_set_aside_and_luck_is_replayed(self, shop, replica):
        answer = replica.send(get("/everything"))
        (luck, *rest), (live_luck, *live_rest) = answer.content(), shop[0]
        assert answer.diverged is None
        assert rest == live_rest == [True, 200, 200, 200, "TimeoutError"]
        assert luck[:2] == live_luck[:2]
        assert luck[2] != live_luck[2]

    @pytest.mark.parametrize(
        ("path", "why"),
        [
            ("/charge?cents=501", "differs from the recorded call in the body's cents"),
            ("/charge?customer=1f8fad5b-d9cb-469f-a165-70867728950e", "in the body's customer"),
            ("/charge?customer=any", "in the body's customer"),
            ("/charge?key=sk_2", "in the header authorization"),
            ("/charge?days=2", "in the body's expires"),
            ("/charge?to=refunds", "no such call was recorded"),
            ("/charge?times=2", "made this call less often"),
            ("/upload?text=hallo", "in the body"),
            ("/status?read=1", "did not read this much of the answer"),
            ("/async_status?read=1", "did not read this much of the answer"),
            ("/impatient?seconds=60", "stopped waiting for the answer"),
        ],
    )
    def test_a_call_that_differs_in_what_matters_diverges(self, replica, path, why):
        answer = replica.send(get(path))
        assert answer.diverged.unrecorded.endswith(why)
        assert not answer.crashed

    def test_a_librarys_own_thread_does_not_make_a_request_diverge(self, replica):
        answer = replica.send(get("/reported"))
        assert (answer.status, answer.effects) == (200, ())
