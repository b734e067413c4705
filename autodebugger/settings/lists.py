"""Lists and tables, as one variable can hold them."""

import json
import re
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BeforeValidator


def listed(value: Any, split: Callable[[str], list[str]]) -> Any:
    """A variable holds a list as JSON, or in the plain form that `split` reads."""
    if not isinstance(value, str):
        return value
    try:
        data = json.loads(value)
    except (ValueError, RecursionError):
        return split(value)
    is_list = isinstance(data, list) and all(isinstance(item, str) for item in data)
    return data if is_list else split(value)


def _between_commas(text: str) -> list[str]:
    return re.findall(r"[^,;\s](?:[^,;]*[^,;\s])?", text)


def _from_json(value: Any) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON ({error})") from error


Names = Annotated[tuple[str, ...], BeforeValidator(lambda value: listed(value, _between_commas))]
"""A list, or names with commas between them."""

AS_JSON = BeforeValidator(_from_json)
"""Marks a table, which a variable spells as JSON."""
