"""Visitor passes for doors. Each pass lapses after its own number of minutes."""

from cachetools import TLRUCache
from fastapi import FastAPI, HTTPException
from pydantic import BaseModel

app = FastAPI()


class DoorPass(BaseModel):
    holder: str
    minutes: int


def lapses_at(door, door_pass, now):
    return now + door_pass.minutes * 60


passes = TLRUCache(maxsize=100, ttu=lapses_at)


@app.get("/doors")
async def open_doors():
    return {"doors": sorted(passes), "count": len(passes)}


@app.get("/doors/{door}/pass")
async def current_pass(door: str):
    return {"door": door, "pass": passes.get(door)}


@app.put("/doors/{door}/pass")
async def set_pass(door: str, door_pass: DoorPass):
    if door_pass.minutes < 0:
        raise HTTPException(400, "minutes cannot be negative")
    passes[door] = door_pass
    return await current_pass(door)
