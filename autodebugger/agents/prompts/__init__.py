"""Everything that we say to a model, as text files. A side feature has a folder of its own."""

from functools import partial
from importlib.resources import files
from string import Template


def read_prompt(package: str, name: str, /, **values: str) -> str:
    """`package`'s prompts/`name`.md with `$value` filled in. Instructions take no outside text."""
    text = files(package).joinpath(f"prompts/{name}.md").read_text(encoding="utf-8")
    return Template(text).substitute(values).strip()


prompt = partial(read_prompt, "autodebugger.agents")
