"""Splits a migration script into the steps that are sent to the database one by one."""

import sqlparse
from flask import Flask, jsonify, request

app = Flask(__name__)


@app.post("/migrations/steps")
def steps():
    script = request.json.get("script", "")
    if not script.strip():
        return jsonify(error="the script is empty"), 400
    return jsonify(steps=sqlparse.split(script))
