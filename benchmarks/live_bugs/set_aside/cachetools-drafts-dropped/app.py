"""Keeps unsent drafts within a budget of characters; the stalest go first."""

from cachetools import LRUCache
from fastapi import FastAPI, HTTPException
from pydantic import BaseModel

app = FastAPI()

drafts = LRUCache(maxsize=40, getsizeof=len)


class Draft(BaseModel):
    text: str


@app.put("/drafts/{name}")
def save(name: str, draft: Draft):
    if len(draft.text) > drafts.maxsize:
        raise HTTPException(413, "the draft is too long")
    drafts[name] = draft.text
    return {"kept": sorted(drafts), "used": drafts.currsize}


@app.get("/drafts/{name}")
def read(name: str):
    if name not in drafts:
        raise HTTPException(404, "no such draft")
    return {"text": drafts[name]}
