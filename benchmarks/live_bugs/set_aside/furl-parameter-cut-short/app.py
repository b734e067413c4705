"""Takes the tracking parameters out of a shared link."""

import sys

from django.conf import settings
from django.core.management import execute_from_command_line
from django.http import JsonResponse
from django.urls import path
from furl import furl

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1", "localhost"])


def clean(request):
    link = furl(request.GET["url"])
    link.remove([name for name in link.args if name.startswith("utm_")])
    return JsonResponse({"url": link.url, "parameters": link.args.allitems()})


urlpatterns = [path("links/clean", clean)]


if __name__ == "__main__":
    execute_from_command_line(sys.argv)
