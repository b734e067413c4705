"""Cleans the HTML of a comment before it is shown."""

import bleach
from flask import Flask, jsonify, request

app = Flask(__name__)

TAGS = ["a", "abbr", "b", "i", "p"]
ATTRIBUTES = {"a": ["href", "title"], "abbr": ["title"]}


@app.post("/comments/preview")
def preview():
    html = request.json.get("html")
    if not isinstance(html, str):
        return jsonify(error="html must be a string"), 400
    cleaned = bleach.clean(html, tags=TAGS, attributes=ATTRIBUTES, strip=True)
    return jsonify(html=cleaned, changed=cleaned != html)
