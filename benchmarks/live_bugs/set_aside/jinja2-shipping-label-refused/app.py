"""Prints shipping labels. Strict mode refuses orders with missing fields."""

from fastapi import FastAPI, HTTPException
from jinja2 import Environment, StrictUndefined, UndefinedError
from pydantic import BaseModel

app = FastAPI()

LABEL = """{{ order.name }}
{% if "fragile" in order.tags %}HANDLE WITH CARE
{% endif %}
{% if "signature" not in order.services %}May be left at the door
{% endif %}
{{ order.note }}"""
lenient = Environment(trim_blocks=True).from_string(LABEL)
strict = Environment(trim_blocks=True, undefined=StrictUndefined).from_string(LABEL)


class LabelJob(BaseModel):
    order: dict
    strict: bool = False


@app.post("/labels")
def label(job: LabelJob):
    try:
        text = (strict if job.strict else lenient).render(order=job.order)
    except UndefinedError:
        raise HTTPException(400, "the order is incomplete") from None
    return {"lines": text.splitlines()}
