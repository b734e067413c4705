"""Imports pasted HTML into a wiki that stores Markdown."""

from flask import Flask, jsonify, request
from markdownify import ATX, markdownify

app = Flask(__name__)


@app.post("/pages/import")
def import_page():
    html = request.json.get("html", "")
    text = markdownify(html, heading_style=ATX, bullets="-").strip()
    if not text:
        return jsonify(error="nothing to import"), 400
    return jsonify(markdown=text)
