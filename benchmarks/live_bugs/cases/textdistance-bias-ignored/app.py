"""Scores how alike articles are by their tags, with the Tversky index."""

from fastapi import FastAPI
from pydantic import BaseModel, Field
from textdistance import Tversky

app = FastAPI()


class Comparison(BaseModel):
    tags: list[list[str]] = Field(min_length=2, max_length=2)
    alpha: float = 1
    beta: float = 1
    bias: float | None = None


@app.post("/articles/likeness")
def likeness(comparison: Comparison):
    weights = (comparison.alpha, comparison.beta)
    measure = Tversky(ks=weights, bias=comparison.bias, external=False)
    return {"score": round(measure(*comparison.tags), 4)}
