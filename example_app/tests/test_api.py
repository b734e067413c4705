FRIDAY = {"day": "fri", "start": "09:00", "end": "11:00"}


def test_rooms_are_listed_by_id(client):
    ids = [room["id"] for room in client.get("/rooms").json()]
    assert ids == ["LAB-1", "PP-101", "PP-102", "PP-201"]


def test_an_unknown_room_is_not_found(client):
    assert client.get("/rooms/ZZ-9").status_code == 404


def test_a_booking_takes_its_slot(client):
    form = {"course": "history", "weeks": 4, **FRIDAY}
    assert client.post("/rooms/PP-102/bookings", json=form).json()["price_cents"] == 14400
    assert client.post("/rooms/PP-102/bookings", json=form).status_code == 409


def test_a_course_must_fit_the_room(client):
    form = {"course": "history", "weeks": 4, **FRIDAY}
    assert client.post("/rooms/PP-101/bookings", json=form).status_code == 422


def test_unbooking_frees_the_slot_and_refunds_it(client):
    client.post("/rooms/PP-201/bookings", json={"course": "history", "weeks": 2, **FRIDAY})
    receipt = client.get("/rooms/PP-201/unbook?course=history").json()
    assert (receipt["released"], receipt["refund_cents"]) == (["fri 09:00-11:00"], 9600)
    assert client.get("/rooms/PP-201/availability", params=FRIDAY).json()["free"]


def test_chemistry_needs_the_lab(client):
    assert client.get("/courses/chemistry/rooms").json()["rooms"] == ["LAB-1"]


def test_a_door_opens_only_for_a_course_with_a_booking(client):
    assert client.get("/rooms/PP-102/access?course=history").json()["granted"]
    assert not client.get("/rooms/PP-102/access?course=sql").json()["granted"]
