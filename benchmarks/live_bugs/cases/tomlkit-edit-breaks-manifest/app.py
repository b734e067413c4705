"""Edits the entries of a dependency manifest, and shows them as the build tool reads them."""

import tomllib

import tomlkit
from fastapi import FastAPI, HTTPException

app = FastAPI()

entries = {
    "imaging": 'imaging = { version = "2.1", optional = true }',
    "charts": 'charts = {version = "0.9", source = "mirror", optional = true}',
    "mailer": 'mailer = { version = "4.0", source = "mirror", optional = false }',
    "queue": 'queue = {version="1.3",source="local"}',
    "clock": 'clock = { version = "7.2" }',
}


@app.get("/dependencies/{name}")
async def show(name: str):
    if name not in entries:
        raise HTTPException(404, "no such dependency")
    try:
        return tomllib.loads(entries[name])
    except tomllib.TOMLDecodeError:
        raise HTTPException(409, "the entry is not valid TOML") from None


@app.delete("/dependencies/{name}/{setting}")
async def remove(name: str, setting: str):
    if setting not in (await show(name))[name]:
        raise HTTPException(404, "no such setting")
    document = tomlkit.parse(entries[name])
    del document[name][setting]
    entries[name] = tomlkit.dumps(document)
    return await show(name)
