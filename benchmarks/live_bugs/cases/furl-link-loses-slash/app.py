"""Builds the download links for the files of a folder."""

import json
import sys

from django.conf import settings
from django.core.management import execute_from_command_line
from django.http import JsonResponse
from django.urls import path
from furl import Path, furl

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1", "localhost"])


def link(folder, name):
    if "://" in folder:
        return (furl(folder) / name).url
    return str(Path(folder) / name)


def links_view(request):
    body = json.loads(request.body)
    if not body.get("names"):
        return JsonResponse({"error": "name at least one file"}, status=400)
    return JsonResponse({"links": [link(body["folder"], name) for name in body["names"]]})


urlpatterns = [path("links", links_view)]


if __name__ == "__main__":
    execute_from_command_line(sys.argv)
