"""Reads back the lines of a warehouse printer's padded reports."""

import parse
from flask import Flask, jsonify, request

app = Flask(__name__)

LAYOUTS = {
    "stock": parse.compile("|{article:<}|{count:>d}|"),
    "heading": parse.compile("[{title:^}]"),
    "index": parse.compile("{topic:.<}:{page:d}"),
}


@app.post("/reports/<layout>")
def read_line(layout):
    if layout not in LAYOUTS:
        return jsonify(error="no such layout"), 404
    result = LAYOUTS[layout].parse(request.json["line"])
    if result is None:
        return jsonify(error="unreadable line"), 422
    return jsonify(result.named)
