"""A ledger that shows the running total of each month's entries."""

from collections import defaultdict
from operator import add

from flask import Flask, jsonify, request
from toolz import accumulate

app = Flask(__name__)

entries = defaultdict(list)


@app.post("/accounts/<account>/entries")
def record(account):
    entry = request.get_json()
    entries[account].append((entry["month"], entry["cents"]))
    return jsonify(entries=len(entries[account]))


@app.get("/accounts/<account>/balances")
def balances(account):
    wanted = request.args.get("month", type=int)
    amounts = (cents for month, cents in entries[account] if month == wanted)
    opening = request.args.get("opening", type=int)
    totals = accumulate(add, amounts) if opening is None else accumulate(add, amounts, opening)
    return jsonify(totals=list(totals))
