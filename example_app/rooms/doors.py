"""Who the doors let in. Every door polls, so the queries stay off the event loop."""

import asyncio

from rooms import database, store


async def ask(query, *args):
    def in_thread():
        with database.transaction() as db:
            return query(db, *args)

    return await asyncio.to_thread(in_thread)


async def check_access(room_id, slug):
    room, course = await asyncio.gather(ask(store.get_room, room_id), ask(store.get_course, slug))
    booked = await ask(store.holds_booking, room, course)
    if not booked:
        return {"granted": False, "reason": "no booking"}
    if room.restricted:
        inducted = ask(store.is_inducted, room, course)
        if not inducted:
            return {"granted": False, "reason": "no safety induction"}
    return {"granted": True, "reason": "booked"}
