"""Imports pages from the old intranet into a Markdown wiki."""

from flask import Flask, jsonify, request
from markdownify import markdownify

app = Flask(__name__)


@app.post("/pages/import")
def import_page():
    html = request.json.get("html", "")
    if not html.strip():
        return jsonify(error="the page is empty"), 400
    return jsonify(markdown=markdownify(html, heading_style="ATX").strip())
