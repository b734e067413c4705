"""Checks the parts of a print job before it is queued."""

from typing import Any

from fastapi import FastAPI
from schema import Schema, SchemaError

app = FastAPI()

PARTS = {
    "labels": Schema([str], error="not usable as labels: {}"),
    "size": Schema({"width": int, "height": int}, error="not usable as a size: {}"),
    "copies": Schema(int, error="not a number of copies: {}"),
}


@app.post("/prints/{part}")
async def check(part: str, body: dict[str, Any]):
    try:
        return {"valid": True, "value": PARTS[part].validate(body["value"])}
    except SchemaError as error:
        return {"valid": False, "reason": error.code.splitlines()[0]}
