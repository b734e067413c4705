"""Checks the length of a profile field while the user types."""

import json
import sys

import validators
from django.conf import settings
from django.core.management import execute_from_command_line
from django.http import JsonResponse
from django.urls import path

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1", "localhost"])

LIMITS = {
    "handle": {"min_val": 3, "max_val": 10},
    "motto": {"max_val": 20},
    "passphrase": {"min_val": 12},
    "town": {"min_val": 2},
}


def check(request, field):
    if field not in LIMITS:
        return JsonResponse({"error": "no such field"}, status=404)
    text = json.loads(request.body)["text"]
    return JsonResponse({"length_ok": bool(validators.length(text, **LIMITS[field]))})


urlpatterns = [path("profile/<field>", check)]


if __name__ == "__main__":
    execute_from_command_line(sys.argv)
