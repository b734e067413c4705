"""What a later release has stored is refused by name, and is never misread or overwritten."""

from autodebugger.errors import InputError


def refuse_newer(document: object, known: int, what: str) -> None:
    """Raise if `document` is an object whose `format` is above `known`. `what` names its file."""
    found = document.get("format") if isinstance(document, dict) else None
    if isinstance(found, int) and found > known:
        raise InputError(
            f"{what} has format {found}; this version reads up to {known}.", "Upgrade autodebugger."
        )
