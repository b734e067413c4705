"""Stores JSON documents and reads single fields out of them."""

from flask import Flask, jsonify, request
from glom import PathAccessError, glom

app = Flask(__name__)

documents = {}


@app.put("/documents/<name>")
def store(name):
    documents[name] = request.get_json()
    return jsonify(stored=name)


@app.get("/documents/<name>/field")
def field(name):
    if name not in documents:
        return jsonify(error="no such document"), 404
    try:
        return jsonify(value=glom(documents[name], request.args["path"]))
    except PathAccessError as error:
        steps = error.path.values()
        return jsonify(missing=steps[error.part_idx], depth=error.part_idx), 404
