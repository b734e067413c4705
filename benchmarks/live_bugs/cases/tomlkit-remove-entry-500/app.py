"""Manifest editor: changes list settings in a TOML file and keeps its layout."""

import tomlkit
from flask import Flask, jsonify, request
from tomlkit.exceptions import ParseError

app = Flask(__name__)


class BadEdit(Exception):
    pass


@app.errorhandler(BadEdit)
def bad_edit(error):
    return jsonify(error=str(error)), 400


def open_list(body):
    """Return the parsed document and the list that the dotted key names."""
    try:
        node = document = tomlkit.parse(body["toml"])
    except ParseError:
        raise BadEdit("not valid TOML") from None
    for part in body["key"].split("."):
        if not isinstance(node, dict) or part not in node:
            raise BadEdit("no such key")
        node = node[part]
    if not isinstance(node, list):
        raise BadEdit("the key does not hold a list")
    return document, node


@app.post("/manifest/add")
def add_entry():
    document, entries = open_list(request.json)
    entries.append(request.json["value"])
    return jsonify(toml=tomlkit.dumps(document))


@app.post("/manifest/remove")
def remove_entry():
    document, entries = open_list(request.json)
    if request.json["value"] not in entries:
        raise BadEdit("no such entry")
    entries.remove(request.json["value"])
    return jsonify(toml=tomlkit.dumps(document))
