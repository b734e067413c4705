"""Tells which requirements apply to a host, from the Python version that it reports."""

import json
import sys

from django.conf import settings
from django.core.management import execute_from_command_line
from django.http import JsonResponse
from django.urls import path
from packaging.requirements import InvalidRequirement, Requirement

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1", "localhost"])


def plan(request):
    host = json.loads(request.body)
    environment = {
        "python_full_version": host["python"],
        "python_version": ".".join(host["python"].split(".")[:2]),
    }
    try:
        requirements = [Requirement(line) for line in host["requirements"]]
    except InvalidRequirement:
        return JsonResponse({"error": "bad requirement"}, status=400)
    wanted = [r.name for r in requirements if not r.marker or r.marker.evaluate(environment)]
    return JsonResponse({"install": wanted})


urlpatterns = [path("hosts/plan", plan)]


if __name__ == "__main__":
    execute_from_command_line(sys.argv)
