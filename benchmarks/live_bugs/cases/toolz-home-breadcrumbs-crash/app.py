"""Builds the breadcrumb trail of a page."""

import sys

from django.conf import settings
from django.core.management import execute_from_command_line
from django.http import JsonResponse
from django.urls import path
from toolz import interpose

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1", "localhost"])


def breadcrumbs(request):
    labels = (part.replace("-", " ").title() for part in request.GET["page"].split("/") if part)
    trail = interpose(request.GET.get("separator", ">"), labels)
    return JsonResponse({"trail": list(trail)})


urlpatterns = [path("breadcrumbs", breadcrumbs)]


if __name__ == "__main__":
    execute_from_command_line(sys.argv)
