"""Scores two address-book entries, field by field, to find duplicates."""

from flask import Flask, jsonify, request
from textdistance import Levenshtein

app = Flask(__name__)

FIELDS = ("name", "company", "city")
measure = Levenshtein(external=False)


@app.post("/contacts/compare")
def compare():
    body = request.get_json()
    left, right = body["left"], body["right"]
    scores = {
        field: round(measure.normalized_similarity(left.get(field, ""), right.get(field, "")), 2)
        for field in FIELDS
    }
    return jsonify(scores=scores, duplicate=min(scores.values()) >= 0.75)
