"""Works out git tags for releases, which are versions with a leading "v"."""

import json
import sys

from django.conf import settings
from django.core.management import execute_from_command_line
from django.http import JsonResponse
from django.urls import path
from semver import Version

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1", "localhost"])


class Tag(Version):
    @classmethod
    def parse(cls, version):
        return super().parse(version.removeprefix("v"))

    def __str__(self):
        return f"v{super().__str__()}"


def edit(request):
    body = json.loads(request.body)
    try:
        tag = Tag.parse(body["tag"])
        if body["changes"]:
            tag = tag.replace(**body["changes"])
    except (TypeError, ValueError):
        return JsonResponse({"error": "bad tag or change"}, status=400)
    return JsonResponse({"tag": str(tag)})


def bump(request):
    return JsonResponse({"tag": str(Tag.parse(request.GET["tag"]).bump_minor())})


def package_version(request):
    version = Version.parse(request.GET["tag"].removeprefix("v"))
    return JsonResponse({"version": str(version.replace(build=None))})


urlpatterns = [
    path("tags/edit", edit),
    path("tags/bump", bump),
    path("tags/package-version", package_version),
]


if __name__ == "__main__":
    execute_from_command_line(sys.argv)
