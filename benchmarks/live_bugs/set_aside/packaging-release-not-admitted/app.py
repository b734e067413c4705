"""Lists the releases of a plug-in that a version range admits."""

import sys

from django.conf import settings
from django.core.management import execute_from_command_line
from django.http import JsonResponse
from django.urls import path
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1", "localhost"])


def matching_view(request):
    try:
        wanted = SpecifierSet(request.GET.get("range", ""))
        versions = sorted(Version(text) for text in request.GET.get("versions", "").split(","))
    except (InvalidSpecifier, InvalidVersion):
        return JsonResponse({"error": "bad range or version"}, status=400)
    admitted = [str(version) for version in versions if wanted.contains(version)]
    return JsonResponse({"admitted": admitted, "best": admitted[-1] if admitted else None})


urlpatterns = [path("releases/matching", matching_view)]


if __name__ == "__main__":
    execute_from_command_line(sys.argv)
