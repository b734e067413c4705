"""Checks the address of an invitation before the mail is queued."""

import json
import sys

from django.conf import settings
from django.core.management import execute_from_command_line
from django.http import JsonResponse
from django.urls import path
from voluptuous import Email, Invalid, Required, Schema

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1", "localhost"])

INVITATION = Schema({Required("email"): Email()})


def invite(request):
    try:
        invitation = INVITATION(json.loads(request.body))
    except Invalid as error:
        return JsonResponse({"error": error.msg}, status=422)
    return JsonResponse({"invited": invitation["email"]})


urlpatterns = [path("invitations", invite)]


if __name__ == "__main__":
    execute_from_command_line(sys.argv)
