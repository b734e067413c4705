"""The four services: how each gets into a scratch repo, and how it is started and logged in to."""

import json
import re
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import httpx

from tests.support.postgres import new_database, sql

PINS = Path(__file__).with_name("pins")
PASSWORD = "correct-horse-battery"
_IGNORED = ".venv/\n__pycache__/\n*.egg-info/\n*.db\n*.db-*\n.pytest_cache/\n"


def run(*argv: object, cwd: Path, env: dict[str, str] | None = None, stdin: str = "") -> str:
    words = list(map(str, argv))
    done = subprocess.run(words, cwd=cwd, env=env, input=stdin, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


class App:
    """A service in a repo, with its virtual environment in `.venv` there."""

    name: str
    folder = "."
    """Where in the repo it is started."""

    def __init__(self, scratch: Path) -> None:
        self.repo = scratch / self.name
        self.programs = self.repo / ".venv" / "bin"
        self.log = scratch / f"{self.name}.log"
        self.env = {"PATH": f"{self.programs}:/usr/bin:/bin", "HOME": str(scratch)}
        """All of the service's environment."""

    def git(self, *arguments: str) -> str:
        return run("git", *arguments, cwd=self.repo)

    def install(self) -> None:
        """Make the repo, with the sound code under the tag `sound`."""
        shutil.rmtree(self.repo, ignore_errors=True)
        self.repo.mkdir(parents=True)
        run("uv", "venv", "--python", sys.executable, cwd=self.repo)
        # Copied, since a fault in a hard-linked dependency would be one in uv's cache.
        self._pip("--link-mode=copy", "-r", PINS / f"{self.name}.txt")
        self.write_code()
        (self.repo / ".gitignore").write_text(_IGNORED)
        self.git("init", "--initial-branch=main")
        self.git("config", "user.name", "Benchmark")
        self.git("config", "user.email", "benchmark@example.com")
        self.git("add", "--all")
        self.git("commit", "--message=Add the service")
        self.git("tag", "sound")

    def write_code(self) -> None:
        raise NotImplementedError

    def command(self, port: int) -> list[str]:
        raise NotImplementedError

    def make_data(self) -> None:
        """Before each start."""

    def log_in(self, client: httpx.Client) -> dict[str, str]:
        """Leave the login in `client`. Returns the fields that each form must carry."""
        return {}

    def _pip(self, *arguments: object) -> None:
        run("uv", "pip", "install", "--python", ".venv", "--no-deps", *arguments, cwd=self.repo)

    def _unpack(self, *left_out: str) -> None:
        """Put the release's source distribution in the repo."""
        pins = (PINS / f"{self.name}.txt").read_text().split()
        (pin,) = (pin for pin in pins if pin.startswith(f"{self.name}=="))
        with tempfile.TemporaryDirectory() as folder:
            run(
                "uvx",
                "pip",
                "download",
                "--no-deps",
                "--no-binary",
                self.name,
                pin,
                cwd=Path(folder),
            )
            with tarfile.open(next(Path(folder).iterdir())) as archive:
                archive.extractall(folder, filter="data")
            (source,) = (path for path in Path(folder).iterdir() if path.is_dir())
            skip = shutil.ignore_patterns("*.egg-info", *left_out)
            shutil.copytree(source, self.repo, ignore=skip, dirs_exist_ok=True)


class Httpbin(App):
    """Flask under gunicorn with gevent, in a `src/` layout with an editable install."""

    name = "httpbin"

    def write_code(self) -> None:
        self._unpack()
        (self.repo / "src").mkdir()
        (self.repo / "httpbin").rename(self.repo / "src" / "httpbin")
        project = self.repo / "pyproject.toml"
        project.write_text(project.read_text().replace('["."]', '["src"]'))
        self._pip("--editable", ".")

    def command(self, port: int) -> list[str]:
        return ["gunicorn", "-b", f"127.0.0.1:{port}", "httpbin:app", "-k", "gevent"]


class Datasette(App):
    """Its own ASGI application and command, over SQLite in threads."""

    name = "datasette"

    def write_code(self) -> None:
        self._unpack("tests")
        add = {"sql": "insert into plants (name, height) values (:name, :height)", "write": True}
        queries = {"add": add | {"allow": {"id": "root"}}}
        metadata = {"databases": {"garden": {"queries": queries}}}
        (self.repo / "metadata.json").write_text(json.dumps(metadata))
        self._pip("--editable", ".")

    def make_data(self) -> None:
        self.env["DATASETTE_SECRET"] = "5f0c1d2e3b4a69788796a5b4c3d2e1f0"
        (self.repo / "garden.db").unlink(missing_ok=True)
        plants = [("fern", 40), ("oak", 900), ("moss", 2), ("rose", 120), ("yew", 600)]
        with closing(sqlite3.connect(self.repo / "garden.db")) as database, database:
            database.execute("create table plants (id integer primary key, name, height integer)")
            database.executemany("insert into plants (name, height) values (?, ?)", plants)

    def command(self, port: int) -> list[str]:
        return ["datasette", "garden.db", "-m", "metadata.json", "--root", "-p", str(port)]

    def log_in(self, client: httpx.Client) -> dict[str, str]:
        client.get(re.findall(r"/-/auth-token\?token=\w+", self.log.read_text())[-1])
        client.get("/garden/add")
        return {"csrftoken": client.cookies["ds_csrftoken"]}


class Wagtail(App):
    """The site that `wagtail start` makes, on PostgreSQL, in a subfolder, with the reloader."""

    name = "wagtail"
    folder = "web"
    _SETTINGS = """
import os

DATABASES["default"] = {
    "ENGINE": "django.db.backends.postgresql",
    "NAME": os.environ["SITE_DATABASE"],
    "HOST": "127.0.0.1",
    "PORT": os.environ["SITE_DATABASE_PORT"],
    "USER": "postgres",
}
"""
    _CLEAN = """
    def clean(self):
        super().clean()
        words = self.title.split()
        if not self.seo_title:
            self.seo_title = " ".join(words[:3])
        if len(words) > 3:
            self.search_description = f"{words[3].capitalize()} and more"
"""
    _migrated = ""

    def write_code(self) -> None:
        site = self.repo / self.folder
        site.mkdir()
        run(self.programs / "wagtail", "start", "mysite", site, cwd=self.repo)
        with (site / "mysite/settings/base.py").open("a") as settings:
            settings.write(self._SETTINGS)
        with (site / "home/models.py").open("a") as models:
            models.write(self._CLEAN)

    def make_data(self) -> None:
        if not self._migrated:
            url = httpx.URL(new_database())
            self._server, self._migrated = str(url.copy_with(path="/postgres")), url.path[1:]
            self.env |= {"SITE_DATABASE": self._migrated, "SITE_DATABASE_PORT": str(url.port)}
            self._manage("migrate")
            self._manage("createsuperuser", "--noinput", "--username=ada", "--email=a@example.com")
        sql(
            self._server,
            "DROP DATABASE IF EXISTS live WITH (FORCE)",
            f"CREATE DATABASE live TEMPLATE {self._migrated}",
        )
        self.env["SITE_DATABASE"] = "live"

    def command(self, port: int) -> list[str]:
        return ["python", "manage.py", "runserver", str(port)]

    def log_in(self, client: httpx.Client) -> dict[str, str]:
        client.get("/admin/login/")
        form = {"username": "ada", "password": PASSWORD}
        client.post(
            "/admin/login/", data=form | {"csrfmiddlewaretoken": client.cookies["csrftoken"]}
        )
        return {"csrfmiddlewaretoken": client.cookies["csrftoken"]}

    def _manage(self, *arguments: str) -> None:
        env = self.env | {"DJANGO_SUPERUSER_PASSWORD": PASSWORD}
        run("python", "manage.py", *arguments, cwd=self.repo / self.folder, env=env)


class FastapiUsers(App):
    """The release's own example service: FastAPI and asynchronous SQLAlchemy, in a subfolder."""

    name = "fastapi-users"
    folder = "examples/sqlalchemy"

    def write_code(self) -> None:
        self._unpack("tests", "test_build.py", "docs")
        self._pip("--editable", ".")

    def make_data(self) -> None:
        (self.repo / self.folder / "test.db").unlink(missing_ok=True)

    def command(self, port: int) -> list[str]:
        return ["uvicorn", "app.app:app", "--port", str(port)]

    def log_in(self, client: httpx.Client) -> dict[str, str]:
        for name in ("ada", "bob"):
            client.post(
                "/auth/register", json={"email": f"{name}@example.com", "password": PASSWORD}
            )
        form = {"username": "ada@example.com", "password": PASSWORD}
        token = client.post("/auth/jwt/login", data=form).json()["access_token"]
        client.headers["Authorization"] = f"Bearer {token}"
        return {}
