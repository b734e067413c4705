"""Everything that we say to a model, as text files."""

from importlib.resources import files
from string import Template


def prompt(name: str, /, **values: str) -> str:
    """The file `name`.md, with `$value` filled in. Instructions take no text from outside."""
    text = files(__name__).joinpath(f"{name}.md").read_text(encoding="utf-8")
    return Template(text).substitute(values).strip()
