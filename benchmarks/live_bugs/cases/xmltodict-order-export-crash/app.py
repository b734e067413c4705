"""Exports an order as the XML that a carrier expects."""

from typing import Any

import xmltodict
from fastapi import FastAPI

app = FastAPI()


def element(field):
    """A field is a plain value, or an object that has a value and its attributes."""
    if not isinstance(field, dict):
        return field
    return {"#text" if key == "value" else f"@{key}": part for key, part in field.items()}


@app.post("/orders/export")
async def export(order: dict[str, Any]):
    document = {"order": {name: element(field) for name, field in order.items()}}
    return {"xml": xmltodict.unparse(document, full_document=False)}
