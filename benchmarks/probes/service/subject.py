"""The function that every tool probes, on the line that is marked."""


def quote(number, booking, rooms, guest, note):
    nights = booking["nights"]
    return nights * number  # probed
