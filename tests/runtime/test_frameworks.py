"""Real frameworks under real servers: the route, the template and the exception are recorded."""

import pytest

from tests.support.live_studies import studying

pytestmark = pytest.mark.slow

FASTAPI = """
    from fastapi import APIRouter, Depends, FastAPI
    from pydantic import BaseModel

    app, router = FastAPI(), APIRouter()

    class Tool(BaseModel):
        weight: int
        password: int = 0

    class Loan(BaseModel):
        tools: list[Tool]

    class Unloaded:
        tools = property(dict.popitem)

    def session():
        yield "session"

    @app.middleware("http")
    async def passes_on(request, call_next):
        return await call_next(request)

    @app.get("/loans", response_model=list[Loan])
    def loans(db=Depends(session)):
        return [{"tools": [{"weight": None, "password": "hunter2-hunter2"}]}]

    @app.get("/unloaded", response_model=Loan)
    def unloaded():
        loan = Unloaded()
        return loan

    @router.get("/{number}")
    def crate(number: int):
        return number

    @router.get("/totals")
    def totals():
        return 0

    app.include_router(router, prefix="/crates")
"""
FLASK = """
    from flask import Flask, render_template

    app = Flask(__name__)

    @app.get("/bill/<int:number>/<token>")
    def bill(number, token):
        return render_template("bill.html", number=number)

    @app.get("/nothing")
    def nothing():
        try:
            int("x")
        except ValueError:
            pass

    @app.get("/long")
    def long():
        raise RuntimeError("word " * 60 + "the end")
"""
DJANGO = {
    "project.py": """
        import sys
        from wsgiref.simple_server import make_server

        from django.conf import settings
        from django.core.wsgi import get_wsgi_application

        engine = {"BACKEND": "django.template.backends.django.DjangoTemplates", "DIRS": ["pages"]}
        settings.configure(ROOT_URLCONF="urls", ALLOWED_HOSTS=["*"], TEMPLATES=[engine])
        make_server("127.0.0.1", int(sys.argv[1]), get_wsgi_application()).serve_forever()
    """,
    "urls.py": """
        from django.urls import path
        from django.views.generic import TemplateView

        import big, views

        class Late(TemplateView):
            template_name = "invoice.html"

        urlpatterns = [
            path("invoices/<slug:name>/", views.invoice),
            path("invoices/new/", views.new),
            path("late/", Late.as_view()),
        ]
    """,
    "views.py": """
        from django.shortcuts import render

        def invoice(request, name):
            return render(request, "invoice.html", {"name": name})

        def new(request):
            pass
    """,
    "big.py": "# padding\n" * 21_000,
    "pages/invoice.html": "<h1>{{ name }}</h1>\n{% include 'pay.html' %}\n",
    "pages/pay.html": "<p>\n{% if 1 %}\n{% url 'pay' %}\n{% endif %}\n",
}


@pytest.fixture(scope="module")
def fastapi(tmp_path_factory):
    command = "uvicorn", "api:app", "--port", "{port}"
    with studying(tmp_path_factory.mktemp("api"), {"api.py": FASTAPI}, *command) as localization:
        yield localization


@pytest.fixture(scope="module")
def flask(tmp_path_factory):
    files = {"app.py": FLASK, "templates/bill.html": "<p>\n{{ 1 // (number - 7) }}\n"}
    with studying(
        tmp_path_factory.mktemp("app"), files, "flask", "run", "-p", "{port}"
    ) as localization:
        yield localization


def blamed(localization):
    place = localization.suspects()[0].place
    assert place in [step.place for step in localization.chain_to_symptom()]
    return localization.code.line(place)


def test_a_refused_answer_is_traced_to_its_field_past_middleware_and_dependencies(fastapi):
    localization = fastapi("/loans")
    raised = localization.handling.exception
    assert localization.symptom.exception == raised.type == "ResponseValidationError"
    assert (
        "0.tools.0.weight, Input should be a valid integer (got None)"
        in localization.symptom.summary
    )
    assert "hunter2" not in raised.message
    assert raised.frames[-1].file == "fastapi/routing.py"
    assert blamed(localization) == "weight: int"


def test_an_attribute_that_cannot_be_read_is_traced_to_where_its_object_was_made(fastapi):
    localization = fastapi("/unloaded")
    assert "TypeError: descriptor 'popitem'" in localization.symptom.summary
    assert blamed(localization) == "loan = Unloaded()"


def test_a_route_that_hides_a_later_one_is_blamed(fastapi):
    localization = fastapi("/crates/totals")
    route = localization.handling.route
    assert (route.pattern, route.parameters) == ("/crates/{number}", "number='totals'")
    assert [hidden.handler.function for hidden in route.shadows] == ["totals"]
    assert localization.handling.exception.type == "RequestValidationError"
    assert blamed(localization) == '@router.get("/{number}")'


def test_a_request_that_works_has_its_route_and_nothing_to_blame(fastapi):
    localization = fastapi("/crates/3")
    assert localization.handling.route.handler.function == "crate"
    assert (
        localization.handling.route.shadows,
        localization.handling.exception,
        localization.leads,
    ) == ((), None, {})


def test_a_jinja_template_is_blamed_at_its_own_line(flask):
    localization = flask("/bill/7/opensesame")
    assert localization.handling.route.parameters == "number=7, token=[redacted]"
    assert localization.handling.templates == ("templates/bill.html",)
    assert blamed(localization) == "{{ 1 // (number - 7) }}"


def test_the_frameworks_own_exception_is_the_symptom_and_not_one_that_was_caught(flask):
    localization = flask("/nothing")
    assert localization.symptom.exception == "TypeError"
    assert "did not return a valid response" in localization.symptom.summary


def test_a_long_message_is_whole(flask):
    assert "word the end at app.py" in flask("/long").symptom.summary


def test_a_django_workers_first_request_is_recorded_with_what_it_imports(tmp_path):
    with studying(tmp_path, DJANGO, "project", "{port}") as study_of:
        first, late = study_of("/invoices/7/"), study_of("/late/")
        hidden = study_of("/invoices/new/").handling.route.shadows
    assert [str(first.flow.place(event)) for event in first.symptom.traceback] == ["views.py:4"]
    assert first.flow.recording.dropped == [
        "big.py: the request imported it, past the size limit; try again"
    ]
    assert first.handling.route.pattern == "invoices/<slug:name>/"
    assert first.handling.templates == ("pages/invoice.html", "pages/pay.html")
    assert blamed(first) == blamed(late) == "{% url 'pay' %}"
    assert "Reverse for 'pay' not found" in late.symptom.summary
    assert late.handling.route.handler.source == "class Late(TemplateView):"
    assert [route.pattern for route in hidden] == ["invoices/new/"]
