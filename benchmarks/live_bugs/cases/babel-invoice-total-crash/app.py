"""Writes an invoice total with the name of its currency, in the customer's language."""

import sys

from babel.numbers import format_decimal, get_currency_name
from django.conf import settings
from django.core.management import execute_from_command_line
from django.http import JsonResponse
from django.urls import path

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1", "localhost"])


LANGUAGES = {"de", "en", "es", "fr", "it", "pl", "pt"}


def total_view(request):
    language = request.GET.get("lang", "en")
    amount = request.GET.get("amount", "")
    if language not in LANGUAGES or not amount.isdecimal():
        return JsonResponse({"error": "unknown language or amount"}, status=400)
    count = int(amount)
    unit = get_currency_name(request.GET.get("currency", "EUR"), count=count, locale=language)
    return JsonResponse({"figure": format_decimal(count, locale=language), "unit": unit})


urlpatterns = [path("invoices/total", total_view)]


if __name__ == "__main__":
    execute_from_command_line(sys.argv)
