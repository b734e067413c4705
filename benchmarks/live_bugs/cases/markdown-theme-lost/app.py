"""Renders newsletter snippets, with inline colours because mail clients drop style sheets."""

from flask import Flask, jsonify, request
from markdown import Markdown
from markdown.extensions.codehilite import CodeHiliteExtension
from markdown.extensions.fenced_code import FencedCodeExtension

app = Flask(__name__)

highlighting = CodeHiliteExtension(pygments_style="monokai", noclasses=True, guess_lang=False)
renderer = Markdown(extensions=[highlighting, FencedCodeExtension()])


@app.post("/snippets/render")
def render():
    text = request.json.get("text", "")
    if not text.strip():
        return jsonify(error="the snippet is empty"), 400
    return jsonify(html=renderer.reset().convert(text))
