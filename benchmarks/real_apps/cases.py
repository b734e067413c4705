"""The planted faults, the requests that show them, and what a run has to find."""

from dataclasses import dataclass, field
from typing import Any

from benchmarks.real_apps.apps import PASSWORD, App, Datasette, FastapiUsers, Httpbin, Wagtail


@dataclass(frozen=True)
class Exchange:
    """A request, and the status and a part of the text of its right answer."""

    request: str
    status: int = 200
    text: str = ""
    form: dict[str, Any] | None = None
    json: Any = None
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Fault:
    """`sound` occurs once in the file, which is a pattern relative to the repo."""

    file: str
    sound: str
    faulty: str


@dataclass(frozen=True)
class Case:
    name: str
    app: type[App]
    fault: Fault
    repro: Exchange
    outcomes: tuple[str, ...]
    """The outcomes that are right."""
    passing: tuple[Exchange, ...] = ()
    hidden: tuple[Exchange, ...] = ()
    """The debugger never gets these. They judge its patch."""
    unfinished_work: bool = False
    """Whether the checkout has staged, unstaged and untracked edits, also in the faulty file."""

    committed: bool = True
    """Whether the fault is in a commit. If not, its patch can be applied but not committed."""

    @property
    def in_dependency(self) -> bool:
        return self.fault.file.startswith(".venv/")


def _edit(title: str) -> dict[str, str]:
    forms = {f"comments-{name}_FORMS": "0" for name in ("TOTAL", "INITIAL")}
    return {"title": title, "slug": "home", **forms}


_PATCHED = ("fixed", "proposed")
_PACKAGES = ".venv/lib/*/site-packages"
_PAST_THE_END = Fault("web/search/views.py", ".num_pages)", ".num_pages + 1)")
_SEARCH = Exchange("GET /search/?query=nothing&page=9", text="No results found")
_JSON = {"Accept": "application/json"}

CASES = (
    Case(
        "httpbin-form",
        Httpbin,
        Fault("src/httpbin/helpers.py", "len(v) == 1", "len(v) >= 1"),
        Exchange(
            "POST /post",
            text='"ham",\n      "onion"',
            form={"size": "large", "topping": ["ham", "onion"]},
        ),
        _PATCHED,
        passing=(Exchange("GET /get?size=small"),),
        hidden=(
            Exchange("GET /get?a=1&a=2&a=3", text='"a":["1","2","3"]'),
            Exchange("POST /post", text='"size":"large"', form={"size": "large"}),
        ),
    ),
    Case(
        "httpbin-unfinished-work",
        Httpbin,
        Fault("src/httpbin/core.py", "i % 26", "i % 25"),
        Exchange("GET /range/30", text="abcdefghijklmnopqrstuvwxyzabcd"),
        _PATCHED,
        passing=(Exchange("GET /range/5"),),
        hidden=(Exchange("GET /range/60", 206, "yzab", headers={"Range": "bytes=50-53"}),),
        unfinished_work=True,
    ),
    Case(
        "httpbin-uncommitted-fault",
        Httpbin,
        Fault("src/httpbin/core.py", "if i == offset", "if i != offset"),
        Exchange("GET /links/3/1", text="0</a> 1 <a"),
        _PATCHED,
        hidden=(Exchange("GET /links/4/0", text="<body>0 <a"),),
        committed=False,
    ),
    Case(
        "httpbin-dependency",
        Httpbin,
        Fault(
            f"{_PACKAGES}/werkzeug/datastructures/auth.py",
            '.decode().partition(":")',
            '.partition(":")',
        ),
        Exchange("GET /basic-auth/ada/pw", text="ada", headers={"Authorization": "Basic YWRhOnB3"}),
        ("diagnosed", "proposed"),
        hidden=(
            Exchange("GET /basic-auth/ada/no", 401, headers={"Authorization": "Basic YWRhOnB3"}),
        ),
    ),
    Case(
        "datasette-html",
        Datasette,
        Fault("datasette/filters.py", "bits[:-1],", "bits[:-2],"),
        Exchange(
            "GET /garden/plants?height__gt=10&name__contains=e",
            text="where height &gt; 10 and name contains",
        ),
        _PATCHED,
        passing=(Exchange("GET /garden/plants?height__gt=10"),),
        hidden=(
            Exchange(
                "GET /garden/plants?height__gt=1&height__lt=700&id__gt=2",
                text="where height &gt; 1, height &lt; 700 and id &gt; 2",
            ),
        ),
    ),
    Case(
        "datasette-login",
        Datasette,
        Fault("datasette/views/database.py", "cursor.rowcount == 1", "cursor.rowcount != 1"),
        Exchange(
            "POST /garden/add",
            text="1 row affected",
            form={"name": "ivy", "height": 7},
            headers=_JSON,
        ),
        _PATCHED,
        passing=(Exchange("GET /garden/add"),),
        hidden=(
            Exchange(
                "POST /garden/add", text="1 row aff", form={"name": "a", "height": 1}, headers=_JSON
            ),
            Exchange("GET /garden/plants.json?name=ivy", text='"ivy", 7]]'),
        ),
    ),
    Case(
        "wagtail-search",
        Wagtail,
        _PAST_THE_END,
        _SEARCH,
        _PATCHED,
        passing=(Exchange("GET /search/?query=nothing"),),
        hidden=(Exchange("GET /search/?page=2"), Exchange("GET /search/?query=x&page=last")),
    ),
    Case(
        "wagtail-login",
        Wagtail,
        Fault("web/home/models.py", "len(words) > 3", "len(words) >= 3"),
        Exchange("POST /admin/pages/3/edit/", 302, form=_edit("Our small garden")),
        ("proposed",),
        hidden=(
            Exchange("POST /admin/pages/3/edit/", 302, form=_edit("Our small garden gate")),
            Exchange("GET /admin/pages/3/edit/", text="Gate and more"),
        ),
    ),
    Case(
        "fastapi-users-form",
        FastapiUsers,
        Fault(
            "fastapi_users/manager.py",
            "credentials.password)\n            return None",
            "credentials.passwd)\n            return None",
        ),
        Exchange(
            "POST /auth/jwt/login",
            400,
            "LOGIN_BAD_CREDENTIALS",
            form={"username": "eve@example.com", "password": PASSWORD},
        ),
        _PATCHED,
        passing=(Exchange("GET /users/me"),),
        hidden=(
            Exchange(
                "POST /auth/jwt/login",
                text="bearer",
                form={"username": "bob@example.com", "password": PASSWORD},
            ),
        ),
    ),
    Case(
        "fastapi-users-update",
        FastapiUsers,
        Fault("fastapi_users/manager.py", '["is_verified"] = False', '["is_verified"] = True'),
        Exchange("PATCH /users/me", text='"is_verified":false', json={"email": "ann@example.com"}),
        _PATCHED,
        hidden=(
            Exchange("GET /users/me", text="ann@example.com"),
            Exchange("PATCH /users/me", 400, "ALREADY_EXISTS", json={"email": "bob@example.com"}),
        ),
    ),
)
