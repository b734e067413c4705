"""Converts a supplier's XML product feed to JSON."""

from xml.parsers.expat import ExpatError

import xmltodict
from flask import Flask, jsonify, request

app = Flask(__name__)


@app.post("/feeds/convert")
def convert():
    trim = not request.json.get("keep_spaces", False)
    try:
        feed = xmltodict.parse(request.json["xml"], force_list=("product",), strip_whitespace=trim)
    except ExpatError:
        return jsonify(error="not well-formed XML"), 400
    return jsonify(feed)
