from pathlib import Path

import pytest

from autodebugger.replica.start_command import Paths, StartCommand
from autodebugger.target.service import Service


def command_of(line, env=(), allowed=()):
    argv = ("/venv/bin/python", *line.split())
    repo = Path("/srv/shop")
    service = Service("", 8000, 0, (), Path(argv[0]), argv, repo / "api", repo, 0, dict(env))
    return StartCommand.of(service, allowed, Paths([str(repo)], [".venv"], {}))


@pytest.mark.parametrize(
    ("live", "replica"),
    [
        (
            "-m uvicorn a:b --reload --reload-dir src --workers=4 --host 0.0.0.0 --port=8000",
            "-m uvicorn a:b --host 127.0.0.1 --port={port}",
        ),
        ("-X dev -m uvicorn a:b", "-X dev -m uvicorn a:b --port {port}"),
        (
            "/venv/bin/gunicorn -w4 -D --pid /run/g.pid --log-file /var/log/g -b :8000 a:b",
            "/venv/bin/gunicorn -b :{port} a:b --workers 1",
        ),
        ("-m flask run --debug -p 8000", "-m flask run --debug -p {port} --no-reload"),
        ("manage.py runserver", "manage.py runserver --noreload 127.0.0.1:{port}"),
        ("app.py --workers 4 --limit 18000", "app.py --workers 4 --limit 18000"),
        ("-uIB app.py", "-u app.py"),
        ("/srv/shop/api/app.py --db=/srv/shop/x.db", "{repo}/api/app.py --db={repo}/x.db"),
        ("/srv/shop/.venv/bin/serve /srv/shop2/x", "/srv/shop/.venv/bin/serve /srv/shop2/x"),
    ],
)
def test_a_command_becomes_one_process_on_its_own_port_in_its_own_copy(live, replica):
    assert " ".join(command_of(live).arguments) == replica


def test_the_environment_is_aimed_at_the_copy_and_at_what_was_lent():
    live = {
        "DB": "sqlite:////srv/shop/x.db",
        "PYTHONPATH": "/srv/shop/src:/opt/lib",
        "PORT": "8000",
        "PAGE_SIZE": "8000",
        "QUEUE": "amqp://real",
        "WEB_CONCURRENCY": "8",
        "WERKZEUG_SERVER_FD": "3",
        "AD_OPENAI_KEY": "key",
    }
    command = command_of("app.py", live, [("QUEUE", "amqp://scratch")])
    assert command.cwd == "{repo}/api"
    assert command.env == {
        "DB": "sqlite:///{repo}/x.db",
        "PYTHONPATH": "{repo}/src:/opt/lib",
        "PORT": "{port}",
        "PAGE_SIZE": "8000",
        "QUEUE": "amqp://scratch",
        "WEB_CONCURRENCY": "1",
    }


def test_a_template_of_the_services_own_is_not_filled_in():
    live = {"LINK": "https://code.example:{port}/{owner}/{repo}", "DB": "/srv/shop/x.db"}
    command = command_of("-m uvicorn a:b", live)
    assert command.environment(Path("/copy"), 9000) == live | {"DB": "/copy/x.db"}
    assert command.arguments[-2:] == ("--port", "{port}")
