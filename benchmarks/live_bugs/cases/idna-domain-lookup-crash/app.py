"""Shows a domain name in its readable form and in the form that DNS uses."""

import idna
from flask import Flask, jsonify

app = Flask(__name__)


def forms(name):
    readable = idna.decode(name)
    return {"readable": readable, "ascii": idna.encode(readable).decode("ascii")}


@app.get("/domains/<name>")
def domain(name):
    try:
        return jsonify(forms(name.lower()))
    except idna.IDNAError:
        return jsonify(error="not a valid domain name"), 400
