"""Renames the columns of an imported sheet to the style that a client uses."""

from typing import Literal

from fastapi import FastAPI
from inflection import camelize
from pydantic import BaseModel

app = FastAPI()


class Sheet(BaseModel):
    style: Literal["lower", "upper"]
    headers: list[str]


@app.post("/columns/rename")
def rename(sheet: Sheet):
    upper = sheet.style == "upper"
    return {"headers": [camelize(header.strip(), upper) for header in sheet.headers]}
