"""Turns a deadline in an office's own time zone into UTC."""

from datetime import date, datetime

import arrow
from arrow.parser import ParserError
from fastapi import FastAPI, HTTPException
from pydantic import BaseModel

app = FastAPI()


class Deadline(BaseModel):
    zone: str
    day: date | None = None
    moment: datetime | None = None
    iso_week: tuple[int, int, int] | None = None
    text: str | None = None
    epoch: int | None = None


def given(deadline):
    forms = [deadline.day, deadline.moment, deadline.iso_week, deadline.text, deadline.epoch]
    values = [value for value in forms if value is not None]
    if len(values) != 1:
        raise HTTPException(400, "give the deadline in exactly one form")
    return values[0]


@app.post("/deadlines")
def convert(deadline: Deadline):
    try:
        local = arrow.get(given(deadline), tzinfo=deadline.zone)
    except ParserError:
        raise HTTPException(400, "unknown zone or date") from None
    return {"local": local.isoformat(), "utc": local.to("UTC").isoformat()}
