"""The JSON that the API answers with."""


def room_details(room):
    return {
        "id": room.id,
        "seats": room.seats,
        "hourly_cents": room.hourly_cents,
        "equipment": sorted(room.equipment),
    }


def cancellation_receipt(room, course, cancellations):
    released = []
    total = 0
    for cancellation in cancellations:
        released.append(cancellation.booking.slot.label())
        total += cancellation.refund_cents
    return {"room": room.id, "course": course.title, "released": released, "refund_cents": total}
