"""The line that a query is tied to, in a Django service that runs its queries lazily."""

import sys
from dataclasses import replace

import pytest

from autodebugger.problem.exchange import Request
from autodebugger.settings.workspace import Workspace
from autodebugger.target.client import send
from autodebugger.target.runtime_commands import record
from tests.support.postgres import new_database
from tests.support.repos import make_repo
from tests.support.servers import serve

pytestmark = pytest.mark.slow

FILES = {
    "manage.py": """
        import os
        from urllib.parse import urlsplit

        from django.conf import settings
        from django.core.management import execute_from_command_line
        from django.db import connection

        def passing_on(get_response):
            def count(execute, *arguments):
                return execute(*arguments)

            def middleware(request):
                with connection.execute_wrapper(count):
                    return get_response(request)

            return middleware

        url = urlsplit(os.environ["DATABASE"])
        login = {"NAME": url.path[1:], "USER": url.username, "HOST": url.hostname}
        login["PORT"] = url.port
        engine = "django.template.backends.django.DjangoTemplates"
        settings.configure(
            ROOT_URLCONF="shop.views",
            ALLOWED_HOSTS=["*"],
            INSTALLED_APPS=["shop"],
            MIDDLEWARE=["__main__.passing_on"],
            DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", **login}},
            TEMPLATES=[{"BACKEND": engine, "APP_DIRS": True}],
            REST_FRAMEWORK={"DEFAULT_AUTHENTICATION_CLASSES": [], "UNAUTHENTICATED_USER": None},
        )
        execute_from_command_line()
    """,
    "shop/__init__.py": "",
    "shop/models.py": """
        from django.db import models

        class Customer(models.Model):
            name = models.TextField()
            password = models.TextField()

        class Order(models.Model):
            customer = models.ForeignKey(Customer, models.CASCADE)
    """,
    "shop/templates/orders.html": """<ul>
        {% for order in orders %}
        {{ order.customer.name }}
        {% endfor %}
    """,
    "shop/views.py": """
        from django.db import transaction
        from django.http import HttpResponse
        from django.shortcuts import render
        from django.template.response import TemplateResponse
        from django.urls import path
        from rest_framework import generics, serializers

        from shop.models import Customer, Order

        class OrderSerializer(serializers.Serializer):
            id = serializers.IntegerField()
            customer = serializers.CharField(source="customer.name")

        class Orders(generics.ListAPIView):
            serializer_class = OrderSerializer

            def get_queryset(self):
                orders = Order.objects.order_by("id")
                return orders

        def rendered(request):
            orders = Order.objects.all()
            return render(request, "orders.html", {"orders": orders})

        def deferred(request):
            orders = Order.objects.all()
            return TemplateResponse(request, "orders.html", {"orders": orders})

        async def awaited(request):
            order = await Order.objects.aget(id=1)
            return HttpResponse(order.id)

        def writes(request):
            with transaction.atomic():
                new = [Customer(id=n, name="bo", password=f"hunter{n}") for n in (8, 9)]
                Customer.objects.bulk_create(new)
                Customer.objects.bulk_update(new, ["name", "password"])
                transaction.set_rollback(True)
            return HttpResponse()

        urlpatterns = [path(view.__name__, view) for view in (rendered, deferred, awaited, writes)]
        urlpatterns += [path("api", Orders.as_view())]
    """,
}


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    """For a path: each call with the text of its line."""
    repo = make_repo(tmp_path_factory.mktemp("shop"), FILES)
    database = new_database(
        "CREATE TABLE shop_customer AS SELECT 1 AS id, 'ann' AS name, 'hunter1' AS password",
        "CREATE TABLE shop_order AS SELECT 1 AS id, 1 AS customer_id",
    )
    command = [sys.executable, "manage.py", "runserver", "{port}", "--noreload"]
    with serve(repo, command, env={"DATABASE": database}) as server:

        def ask(path):
            def marked(mark):
                return send(server.url, replace(Request("GET", path), headers=(mark,)))

            response, recording = record(Workspace.of(repo), [server.process.pid], marked, list)
            assert response.status == 200, server.output()
            own = [call for call in recording.outgoing if "set_config" not in call.text]
            lines = (repo / "shop/views.py").read_text().splitlines()
            assert {call.file for call in own} == {"shop/views.py"}
            return [(call, lines[call.line - 1].strip()) for call in own]

        yield ask


def test_a_generic_views_queries_belong_to_the_queryset_and_the_serializers_field(calls):
    (orders, built), (customer, field) = calls("/api")
    assert built == 'orders = Order.objects.order_by("id")' and orders.lazy
    assert field.startswith("customer = serializers.") and customer.function == "OrderSerializer"
    assert customer.rows == (("1", "'ann'", "[redacted]"),)
    assert (customer.parameters, customer.exact.parameters) == ((("id", "1"),), (1,))


def test_a_templates_queries_have_its_line_too(calls):
    (orders, first), (customer, second) = calls("/rendered")
    assert first == second and first.startswith("return render(") and not orders.lazy
    assert orders.template == "shop/templates/orders.html:2"
    assert customer.template == "shop/templates/orders.html:3"


def test_a_template_that_renders_after_the_view_is_not_put_down_to_a_middleware(calls):
    (orders, built), (customer, returned) = calls("/deferred")
    assert built == "orders = Order.objects.all()" and orders.template.endswith(":2")
    assert returned.startswith("return TemplateResponse(") and customer.lazy


def test_a_query_in_another_thread_belongs_to_the_line_that_awaits_it(calls):
    ((call, line),) = calls("/awaited")
    assert line.startswith("order = await") and not call.lazy


def test_bulk_writes_keep_their_secrets(calls):
    insert, update, rollback = (call for call, _ in calls("/writes"))
    assert "hunter" not in repr((insert, update)) and "hunter9" in repr(update.exact)
    assert ("name", "'bo'") in update.parameters and rollback.text == "ROLLBACK"
