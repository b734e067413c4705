"""Headings for the pages of a wall calendar."""

from babel.dates import get_month_names
from flask import Flask, jsonify

app = Flask(__name__)

LANGUAGES = {"de", "es", "fr", "he", "it", "nl", "pl", "ru", "sv"}


@app.get("/calendar/<language>/<int:month>")
def heading(language, month):
    if language not in LANGUAGES or not 1 <= month <= 12:
        return jsonify(error="no such page"), 404
    names = get_month_names("wide", context="stand-alone", locale=language)
    return jsonify(heading=names[month])
