"""Finds the glossary headword for a noun, and tells whether the noun was a plural."""

import sys

import inflect
from django.conf import settings
from django.core.management import execute_from_command_line
from django.http import JsonResponse
from django.urls import path

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1", "localhost"])


def headword(request):
    word = request.GET["word"]
    grammar = inflect.engine()
    grammar.classical(ancient=request.GET.get("usage") == "classical")
    singular = grammar.singular_noun(word)
    return JsonResponse({"headword": singular or word, "plural": bool(singular)})


urlpatterns = [path("glossary/headword", headword)]


if __name__ == "__main__":
    execute_from_command_line(sys.argv)
