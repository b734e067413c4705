"""Works out when a reminder that was typed in plain English is due."""

from datetime import datetime

import dateparser
from flask import Flask, jsonify, request

app = Flask(__name__)


def due(text, now):
    options = {"RELATIVE_BASE": now, "PREFER_DATES_FROM": "future", "TIMEZONE": "UTC"}
    return dateparser.parse(text, languages=["en"], settings=options)


@app.get("/reminders/when")
def when():
    now = datetime.fromisoformat(request.args["now"])
    moment = due(request.args["text"], now)
    if moment is None:
        return jsonify(error="could not read the time"), 400
    return jsonify(due=moment.isoformat(timespec="minutes"), weekday=moment.strftime("%A"))
