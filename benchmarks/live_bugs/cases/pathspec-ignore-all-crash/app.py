"""Decides which files of a project are uploaded, by its ignore file."""

from flask import Flask, jsonify, request
from pathspec import GitIgnoreSpec

app = Flask(__name__)


@app.post("/uploads/filter")
def filter_upload():
    files = request.json.get("files")
    if not files:
        return jsonify(error="no files"), 400
    rules = GitIgnoreSpec.from_lines(request.json.get("ignore", "").splitlines())
    skipped = set(rules.match_files(files))
    return jsonify(kept=[name for name in files if name not in skipped], skipped=len(skipped))
