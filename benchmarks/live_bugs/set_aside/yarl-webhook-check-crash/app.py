"""Checks the form of a webhook address before it is saved. Nothing is sent to it."""

from flask import Flask, jsonify, request
from yarl import URL

app = Flask(__name__)


@app.get("/webhooks/check")
def check():
    try:
        address = URL(request.args["url"])
        return jsonify(host=address.host, port=address.port, path=address.path)
    except ValueError:
        return jsonify(error="malformed address"), 400
