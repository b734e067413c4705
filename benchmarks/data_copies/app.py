"""A Django service whose one request reads 100 rows, writes two and a key, and answers wrongly."""

import os
from urllib.parse import urlsplit

import django
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import models, transaction
from django.http import JsonResponse
from django.urls import path

database = {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.sqlite3"}
cache = {"BACKEND": "django.core.cache.backends.locmem.LocMemCache"}
if url := os.environ.get("DATABASE_URL"):
    parts = urlsplit(url)
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": parts.path[1:]}
    database |= {"HOST": parts.hostname, "PORT": parts.port, "USER": parts.username}
if url := os.environ.get("REDIS_URL"):
    cache = {"BACKEND": "django.core.cache.backends.redis.RedisCache", "LOCATION": url}
settings.configure(
    ROOT_URLCONF=__name__,
    ALLOWED_HOSTS=["*"],
    DATABASES={"default": database},
    CACHES={"default": cache},
)
django.setup()


class Account(models.Model):
    balance = models.IntegerField()

    class Meta:
        app_label = "shop"


class Sale(models.Model):
    account = models.ForeignKey(Account, models.CASCADE)
    cents = models.IntegerField()

    class Meta:
        app_label = "shop"


def settle(request):
    from django.core.cache import cache

    total = sum(sale.cents for sale in Sale.objects.filter(id__lte=100))
    with transaction.atomic():
        account = Account.objects.get(id=1)
        account.balance -= total
        account.save()
        Sale.objects.create(account=account, cents=0)
    cache.set("balance", account.balance)
    return JsonResponse({"balance": account.balance})


urlpatterns = [path("settle", settle)]
application = get_wsgi_application()
