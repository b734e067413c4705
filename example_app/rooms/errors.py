"""What the service refuses, and the status that it answers with."""


class Refusal(Exception):
    status = 422


class NotFound(Refusal):
    status = 404


class Conflict(Refusal):
    status = 409
