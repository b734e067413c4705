"""Tells whether two first names in the contact list are likely to be the same."""

import sys

from django.conf import settings
from django.core.management import execute_from_command_line
from django.http import JsonResponse
from django.urls import path
from textdistance import JaroWinkler

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1", "localhost"])


THRESHOLD = 0.92
similarity = JaroWinkler(external=False)


def compare_view(request):
    first, second = (request.GET.get(key, "").strip().lower() for key in ("a", "b"))
    if not first or not second:
        return JsonResponse({"error": "give two names"}, status=400)
    score = similarity(first, second)
    return JsonResponse({"score": round(score, 3), "duplicate": score >= THRESHOLD})


urlpatterns = [path("names/compare", compare_view)]


if __name__ == "__main__":
    execute_from_command_line(sys.argv)
