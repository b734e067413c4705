"""Checks a domain name before it is registered."""

import idna
from fastapi import FastAPI, HTTPException
from pydantic import BaseModel

app = FastAPI()


class Domain(BaseModel):
    name: str


@app.post("/domains/check")
def check(domain: Domain):
    try:
        encoded = idna.encode(domain.name)
    except idna.IDNAError:
        raise HTTPException(400, "this name is not allowed") from None
    return {"ascii": encoded.decode()}
