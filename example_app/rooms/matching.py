"""Which rooms suit a course."""

STANDARD_EQUIPMENT = {"whiteboard"}


def required_equipment(course):
    required = STANDARD_EQUIPMENT
    required.update(course.equipment)
    return required


def suitable_rooms(rooms, course):
    """The cheapest comes first."""
    required = required_equipment(course)
    big_enough = [room for room in rooms if room.seats >= course.students]
    equipped = [room for room in big_enough if required.issubset(room.equipment)]
    return sorted(equipped, key=lambda room: room.hourly_cents)
