"""Reads a recipe aloud step by step, and keeps each listener's place."""

from collections import defaultdict

from flask import Flask, jsonify, request
from more_itertools import seekable

app = Flask(__name__)

STEPS = ["weigh", "mix", "knead", "rest", "shape", "prove", "score", "bake"]
places = defaultdict(lambda: seekable(STEPS))


@app.get("/readers/<name>/upcoming")
def upcoming(name):
    return jsonify(step=places[name].peek(None))


@app.post("/readers/<name>/next")
def next_step(name):
    return jsonify(step=next(places[name], None))


@app.post("/readers/<name>/move")
def move(name):
    places[name].relative_seek(request.args.get("by", 0, type=int))
    return upcoming(name)
