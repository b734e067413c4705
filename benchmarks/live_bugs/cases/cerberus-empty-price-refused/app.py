"""Checks a property listing before it goes on the site."""

import json
import sys

from cerberus import Validator
from django.conf import settings
from django.core.management import execute_from_command_line
from django.http import JsonResponse
from django.urls import path

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1", "localhost"])


LISTING = {
    "title": {"type": "string", "required": True},
    "description": {"type": "string", "nullable": True, "maxlength": 500},
    "price": {
        "nullable": True,
        "anyof": [{"type": "integer", "min": 1}, {"type": "string", "allowed": ["auction"]}],
    },
    "floor": {
        "nullable": True,
        "oneof": [{"type": "integer", "min": 0}, {"type": "string", "allowed": ["basement"]}],
    },
    "rooms": {"nullable": True, "allof": [{"type": "integer"}, {"type": "number", "min": 1}]},
    "agent": {"anyof": [{"type": "integer"}, {"type": "string"}]},
}


def check_view(request):
    validator = Validator(LISTING)
    if validator.validate(json.loads(request.body)):
        return JsonResponse({"accepted": True})
    return JsonResponse({"accepted": False, "fields": sorted(validator.errors)}, status=422)


urlpatterns = [path("listings/check", check_view)]


if __name__ == "__main__":
    execute_from_command_line(sys.argv)
