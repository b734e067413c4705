"""Words the message that a player sees on picking something up."""

import inflect
from flask import Flask, jsonify, request

app = Flask(__name__)
english = inflect.engine()


def phrase(item, count):
    if count == 1:
        return english.a(item)
    return f"{english.number_to_words(count)} {english.plural_noun(item, count)}"


@app.get("/loot")
def loot():
    item = request.args.get("item", "").strip()
    count = request.args.get("count", 1, type=int)
    if not item or count < 1:
        return jsonify(error="name an item and a positive count"), 400
    return jsonify(message=f"You found {phrase(item, count)}.")
