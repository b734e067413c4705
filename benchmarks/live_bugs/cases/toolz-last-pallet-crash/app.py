"""Divides parcels among pallets, in the order in which they were scanned."""

from fastapi import FastAPI
from pydantic import BaseModel, PositiveInt
from toolz import partition_all, unique

app = FastAPI()


class Parcel:
    """Two scans are of one parcel when their codes agree but for case."""

    def __init__(self, code):
        self.code = code.upper()

    def __eq__(self, other):
        return self.code == other.code

    def __hash__(self):
        return hash(self.code)


class Load(BaseModel):
    size: PositiveInt
    codes: list[str]


@app.post("/pallets")
def plan(load: Load):
    parcels = unique(Parcel(code) for code in load.codes)
    pallets = partition_all(load.size, parcels)
    return {"pallets": [[parcel.code for parcel in pallet] for pallet in pallets]}
