"""Previews the e-mail templates that shop owners write."""

from fastapi import FastAPI, HTTPException
from jinja2 import TemplateError
from jinja2.sandbox import SandboxedEnvironment
from pydantic import BaseModel

app = FastAPI()
templates = SandboxedEnvironment(trim_blocks=True)


class Preview(BaseModel):
    template: str
    values: dict


@app.post("/templates/preview")
def preview(draft: Preview):
    try:
        text = templates.from_string(draft.template).render(draft.values)
    except TemplateError:
        raise HTTPException(400, "the template has a mistake") from None
    return {"text": text.strip()}
