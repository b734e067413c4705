"""Previews message templates, with the names of emoji replaced by the emoji."""

import sys

import emoji
from django.conf import settings
from django.core.management import execute_from_command_line
from django.http import JsonResponse
from django.urls import path

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1", "localhost"])

DELIMITERS = {"braces": ("{", "}"), "colons": (":", ":"), "percent": ("%", "%")}


def preview(request):
    delimiters = DELIMITERS.get(request.GET.get("style"))
    if delimiters is None:
        return JsonResponse({"error": "unknown style"}, status=400)
    return JsonResponse({"text": emoji.emojize(request.GET["text"], delimiters=delimiters)})


urlpatterns = [path("templates/preview", preview)]


if __name__ == "__main__":
    execute_from_command_line(sys.argv)
