"""Renders a lecture note from Markdown."""

import json
import sys

import markdown
from django.conf import settings
from django.core.management import execute_from_command_line
from django.http import JsonResponse
from django.urls import path

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1", "localhost"])


MAX_LENGTH = 20_000


def render_view(request):
    text = json.loads(request.body).get("text", "")
    if not text.strip() or len(text) > MAX_LENGTH:
        return JsonResponse({"error": "the note is empty or too long"}, status=400)
    return JsonResponse({"html": markdown.markdown(text, output_format="html")})


urlpatterns = [path("notes/render", render_view)]


if __name__ == "__main__":
    execute_from_command_line(sys.argv)
