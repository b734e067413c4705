"""Converts suppliers' XML feeds to JSON, with their namespaces resolved."""

import json
import sys
from xml.parsers.expat import ExpatError

import xmltodict
from django.conf import settings
from django.core.management import execute_from_command_line
from django.http import JsonResponse
from django.urls import path

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1", "localhost"])

SHORT_NAMES = {"urn:shop": None, "urn:price": "price"}


def convert(request):
    xml = json.loads(request.body)["xml"]
    try:
        feed = xmltodict.parse(xml, process_namespaces=True, namespaces=SHORT_NAMES)
    except ExpatError:
        return JsonResponse({"error": "not well-formed"}, status=400)
    return JsonResponse(feed)


urlpatterns = [path("feeds/convert", convert)]


if __name__ == "__main__":
    execute_from_command_line(sys.argv)
