"""Words the countdown on a departure board in the traveller's language."""

import sys

import arrow
from django.conf import settings
from django.core.management import execute_from_command_line
from django.http import JsonResponse
from django.urls import path

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1", "localhost"])


LANGUAGES = {"en", "fr", "pl", "ru"}
UNITS = {"day", "hour", "minute"}


def countdown(minutes, language, units):
    now = arrow.utcnow()
    granularity = units[0] if len(units) == 1 else units
    return now.shift(minutes=minutes).humanize(now, locale=language, granularity=granularity)


def countdown_view(request):
    language = request.GET.get("lang", "en")
    units = request.GET.get("units", "hour").split(",")
    if language not in LANGUAGES or not UNITS.issuperset(units):
        return JsonResponse({"error": "unknown language or unit"}, status=400)
    return JsonResponse({"text": countdown(int(request.GET["minutes"]), language, units)})


urlpatterns = [path("departures/countdown", countdown_view)]


if __name__ == "__main__":
    execute_from_command_line(sys.argv)
