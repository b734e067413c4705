"""Builds the addresses of a partner's endpoints from its base address."""

from fastapi import FastAPI, HTTPException
from pydantic import BaseModel
from yarl import URL

app = FastAPI()


class Endpoint(BaseModel):
    base: str
    parts: list[str]


@app.post("/endpoints")
def build(endpoint: Endpoint):
    try:
        address = URL(endpoint.base).joinpath(*endpoint.parts)
    except ValueError:
        raise HTTPException(400, "a part may not start with a slash") from None
    return {"url": str(address)}
