"""Keeps each sensor's calibration as a TOML file, and edits it without losing comments."""

import json
import sys

import tomlkit
from django.conf import settings
from django.core.management import execute_from_command_line
from django.http import JsonResponse
from django.urls import path

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1", "localhost"])

files = {
    "freezer": "offset = -3  # degrees\n",
    "oven": "offset = 4  # degrees\n",
    "cellar": "offset = -0.5\n",
    "porch": "offset = +2\n",
    "attic": "offset = +1.5\n",
}


def read(request, sensor):
    if sensor not in files:
        return JsonResponse({"error": "no such sensor"}, status=404)
    return JsonResponse(tomlkit.parse(files[sensor]).unwrap())


def adjust(request, sensor):
    document = tomlkit.parse(files[sensor])
    document["offset"] += json.loads(request.body)["by"]
    files[sensor] = tomlkit.dumps(document)
    return JsonResponse({"file": files[sensor]})


urlpatterns = [path("calibration/<sensor>", read), path("calibration/<sensor>/adjust", adjust)]


if __name__ == "__main__":
    execute_from_command_line(sys.argv)
