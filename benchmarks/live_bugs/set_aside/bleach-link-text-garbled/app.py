"""Publishes a forum post: web addresses in it become links."""

from bleach.callbacks import nofollow
from bleach.linkifier import Linker
from flask import Flask, jsonify, request

app = Flask(__name__)


@app.post("/posts/publish")
def publish():
    html = request.json.get("html", "")
    if not html.strip():
        return jsonify(error="the post is empty"), 400
    linked = Linker(callbacks=[nofollow], skip_tags={"pre"}).linkify(html)
    return jsonify(html=linked, links=linked.count("<a "))
