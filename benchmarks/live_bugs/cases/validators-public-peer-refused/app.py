"""Checks the address on a peering form against the network that it is meant for."""

import validators
from flask import Flask, jsonify, request

app = Flask(__name__)

PRIVATE = {"office": True, "public": False, "any": None}


@app.post("/peers/check")
def check_peer():
    network = request.json.get("network", "any")
    if network not in PRIVATE:
        return jsonify(error="unknown network"), 400
    address = request.json.get("address", "").strip()
    if not validators.ipv4(address, cidr=False, private=PRIVATE[network]):
        return jsonify(error=f"not an address for the {network} network"), 422
    return jsonify(address=address, network=network)
