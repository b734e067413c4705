"""Reads bookings sent by text message: a voucher code, a phone number and a seat."""

import pyparsing as pp
from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()

VOUCHER = pp.Word(pp.alphas, pp.alphanums, min=5)
PHONE = pp.Word(pp.nums, min=7)
SEAT = pp.Word(pp.alphas, pp.nums, min=2, max=3)
BOOKING = VOUCHER("voucher") + PHONE("phone") + SEAT("seat")


class Message(BaseModel):
    text: str


@app.post("/bookings/read")
async def read(message: Message):
    try:
        booking = BOOKING.parse_string(message.text, parse_all=True)
    except pp.ParseException:
        return {"accepted": False}
    return {"accepted": True, "booking": booking.as_dict()}
