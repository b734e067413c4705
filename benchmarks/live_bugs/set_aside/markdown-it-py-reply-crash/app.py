"""Renders the replies of a help desk, which arrive by e-mail, as HTML."""

from fastapi import FastAPI, HTTPException
from markdown_it import MarkdownIt
from pydantic import BaseModel

app = FastAPI()
renderer = MarkdownIt("commonmark", {"html": False})


class Reply(BaseModel):
    text: str


@app.post("/replies/render")
def render(reply: Reply):
    text = reply.text.strip()
    if not text:
        raise HTTPException(400, "the reply is empty")
    html = renderer.render(text)
    return {"html": html, "quotes": html.count("<blockquote>")}
