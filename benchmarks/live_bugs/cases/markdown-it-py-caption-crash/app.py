"""Previews the Markdown captions of a photo gallery."""

from fastapi import FastAPI
from markdown_it import MarkdownIt
from pydantic import BaseModel

app = FastAPI()
renderer = MarkdownIt("commonmark", {"html": False})


class Caption(BaseModel):
    text: str


@app.post("/captions/preview")
async def preview(caption: Caption):
    return {"html": renderer.render(caption.text)}
