"""Reads the time that a guest typed into a booking form."""

from typing import Literal

from babel.dates import ParseError, parse_time
from fastapi import FastAPI, HTTPException

app = FastAPI()


@app.get("/bookings/time")
def read_time(text: str, locale: str, style: Literal["short", "medium"] = "medium"):
    try:
        moment = parse_time(text, locale=locale, format=style)
    except ParseError:
        raise HTTPException(400, "that is not a time") from None
    return {"time": moment.isoformat()}
