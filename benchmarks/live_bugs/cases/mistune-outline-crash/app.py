"""Renders articles as HTML, and lists their blocks for the outline pane of an editor."""

import json
import sys

import mistune
from django.conf import settings
from django.core.management import execute_from_command_line
from django.http import JsonResponse
from django.urls import path

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1", "localhost"])

to_html = mistune.create_markdown(plugins=["footnotes"])
to_tree = mistune.create_markdown(renderer=None, plugins=["footnotes"])


def html(request):
    return JsonResponse({"html": to_html(json.loads(request.body)["text"])})


def outline(request):
    text = json.loads(request.body)["text"]
    if not text.strip():
        return JsonResponse({"error": "the article is empty"}, status=400)
    blocks = [
        {"type": block["type"], "parts": len(block.get("children", []))}
        for block in to_tree(text)
        if block["type"] != "blank_line"
    ]
    return JsonResponse({"blocks": blocks})


urlpatterns = [path("articles/html", html), path("articles/outline", outline)]


if __name__ == "__main__":
    execute_from_command_line(sys.argv)
