"""Newsletter sign-up: checks a form and drops the fields that older clients still send."""

from typing import Any

from fastapi import FastAPI
from voluptuous import (
    All,
    Coerce,
    In,
    Length,
    Match,
    MultipleInvalid,
    Optional,
    Remove,
    Required,
    Schema,
)

app = FastAPI()

SIGNUP = Schema(
    {
        Required("name"): All(str, Length(min=1)),
        Optional("plan", default="weekly"): In(["daily", "weekly"]),
        Optional("age"): Coerce(int),
        Match(r"^utm_[a-z]+$"): str,
        Remove("legacy_id"): int,
        Remove("fax"): str,
    }
)


@app.post("/signups")
async def sign_up(form: dict[str, Any]):
    try:
        return {"accepted": True, "record": SIGNUP(form)}
    except MultipleInvalid as invalid:
        fields = sorted(str(error.path[0]) for error in invalid.errors)
        return {"accepted": False, "bad_fields": fields}
