"""The HTTP routes."""

from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import FastAPI, Query
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from rooms import database, doors, matching, pricing, store, views
from rooms.booking import Timetable
from rooms.errors import Refusal
from rooms.slots import parse_slot


class BookingForm(BaseModel):
    course: str
    day: str
    start: str
    end: str
    weeks: int = Field(ge=1, le=52)


@asynccontextmanager
async def lifespan(app):
    database.prepare()
    yield


app = FastAPI(title="Rooms", lifespan=lifespan)


@app.exception_handler(Refusal)
async def refuse(request, refusal):
    return JSONResponse({"detail": str(refusal)}, status_code=refusal.status)


@app.get("/rooms")
def list_rooms():
    with database.transaction() as db:
        return [views.room_details(room) for room in store.all_rooms(db)]


@app.get("/rooms/{room_id}")
def show_room(room_id: str):
    with database.transaction() as db:
        return views.room_details(store.get_room(db, room_id))


@app.get("/rooms/{room_id}/availability")
def availability(room_id: str, day: str, start: str, end: str):
    slot = parse_slot(day, start, end)
    with database.transaction() as db:
        clashes = Timetable(db, store.get_room(db, room_id)).clashes(slot)
    return {"free": not clashes, "taken_by": [booking.course for booking in clashes]}


@app.get("/rooms/{room_id}/quote")
def quote(room_id: str, day: str, start: str, end: str, weeks: Annotated[int, Query(ge=1, le=52)]):
    slot = parse_slot(day, start, end)
    with database.transaction() as db:
        room = store.get_room(db, room_id)
    price = pricing.total_price(room, slot, weeks)
    return {"room": room.id, "slot": slot.label(), "weeks": weeks, "price_cents": price}


@app.post("/rooms/{room_id}/bookings", status_code=201)
def book(room_id: str, form: BookingForm):
    slot = parse_slot(form.day, form.start, form.end)
    with database.transaction() as db:
        db.execute("BEGIN IMMEDIATE")
        room = store.get_room(db, room_id)
        course = store.get_course(db, form.course)
        price = Timetable(db, room).book(course, slot, form.weeks)
    return {"room": room.id, "course": course.title, "slot": slot.label(), "price_cents": price}


@app.get("/rooms/{room_id}/unbook")
def unbook(room_id: str, slug: Annotated[str, Query(alias="course")]):
    with database.transaction() as db:
        room = store.get_room(db, room_id)
        course = store.get_course(db, slug)
        cancellations = Timetable(db, room).unbook(course)
        return views.cancellation_receipt(room, course, cancellations)


@app.get("/rooms/{room_id}/access")
async def access(room_id: str, course: str):
    return await doors.check_access(room_id, course)


@app.get("/courses/{slug}/rooms")
def rooms_for_course(slug: str):
    with database.transaction() as db:
        course = store.get_course(db, slug)
        rooms = matching.suitable_rooms(store.all_rooms(db), course)
    return {"course": course.title, "rooms": [room.id for room in rooms]}


@app.get("/cheapest-room")
def cheapest_room(seats: int):
    with database.transaction() as db:
        room = store.cheapest_room(db, seats)
    return {"room": room.id, "hourly_cents": room.hourly_cents}
