"""Works out which moment a bare time of day means for a user."""

from datetime import datetime

import dateparser
from flask import Flask, jsonify, request

app = Flask(__name__)


@app.post("/reminders/resolve")
def resolve():
    """`now` is the time of the message in UTC; the answer is in the user's own zone."""
    body = request.get_json()
    settings = {
        "RELATIVE_BASE": datetime.fromisoformat(body["now"]),
        "TIMEZONE": body["zone"],
        "PREFER_DATES_FROM": body["look"],
    }
    moment = dateparser.parse(body["text"], languages=["en"], settings=settings)
    if moment is None:
        return jsonify(error="no time found"), 400
    return jsonify(local=moment.isoformat())
