"""Which line of a template a frame is rendering, for Django's templates and Jinja2's."""

from __future__ import annotations

from types import FrameType


def template_at(frame: FrameType, line: int) -> tuple[str, int] | None:
    """The template's path and line. `line` is the one that the frame is at."""
    names = frame.f_globals
    if "__jinja_exception__" in names:  # Jinja2 has rewritten the traceback.
        return frame.f_code.co_filename, line
    if (template := names.get("__jinja_template__")) is not None:
        return frame.f_code.co_filename, template.get_corresponding_lineno(line)
    if frame.f_code.co_name == "render_annotated" and names["__name__"] == "django.template.base":
        node = frame.f_locals.get("self")
        origin, token = getattr(node, "origin", None), getattr(node, "token", None)
        if origin is not None and token is not None:
            return str(origin.name), token.lineno
    return None
