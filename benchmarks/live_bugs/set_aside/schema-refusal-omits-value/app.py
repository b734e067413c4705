"""Checks a parcel's details and words the refusal for the sender."""

from flask import Flask, jsonify, request
from schema import Regex, Schema, SchemaError, Use

app = Flask(__name__)

PARCEL = Schema(
    {
        "postcode": Regex(r"^\d{4} [A-Z]{2}$", error="{} is not a postcode"),
        "phone": Regex(r"^\d{7}$", error="we cannot call {!r}"),
        "weight": Use(float, error="{} is not a weight"),
    }
)
TRACKING = Schema(Regex(r"^T\d+$"))


@app.post("/parcels/check")
def check():
    try:
        return jsonify(parcel=PARCEL.validate(request.json))
    except SchemaError as error:
        return jsonify(error=error.code), 422


@app.get("/tracking/<code>")
def tracking(code):
    return jsonify(well_formed=TRACKING.is_valid(code))
