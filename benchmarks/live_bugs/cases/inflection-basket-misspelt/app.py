"""Words the lines of a grocer's basket."""

from flask import Flask, jsonify, request
from inflection import pluralize

app = Flask(__name__)


@app.get("/basket/label")
def label():
    item = request.args["item"]
    count = request.args.get("count", 1, type=int)
    return jsonify(label=f"{count} {item if count == 1 else pluralize(item)}")
