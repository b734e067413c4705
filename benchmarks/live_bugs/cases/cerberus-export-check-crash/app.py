"""Checks a video export job before it is queued."""

import json
import sys

from cerberus import Validator
from django.conf import settings
from django.core.management import execute_from_command_line
from django.http import JsonResponse
from django.urls import path

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1", "localhost"])


JOB = {
    "title": {"type": "string", "required": True, "empty": False},
    "codec": {"type": "string", "allowed": ["av1", "h264", "vp9"]},
    "subtitles": {"type": "list", "allowed": ["de", "en", "fr"]},
    "sizes": {
        "type": "list",
        "allowed": [
            {"width": 640, "height": 360},
            {"width": 1280, "height": 720},
            {"width": 1920, "height": 1080},
        ],
    },
}


def check_view(request):
    validator = Validator(JOB)
    if validator.validate(json.loads(request.body)):
        return JsonResponse({"accepted": True})
    return JsonResponse({"accepted": False, "fields": sorted(validator.errors)}, status=422)


urlpatterns = [path("exports/check", check_view)]


if __name__ == "__main__":
    execute_from_command_line(sys.argv)
