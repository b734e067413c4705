"""Finds where a whole word occurs in a customer's message."""

from fastapi import FastAPI, HTTPException
from pydantic import BaseModel
from pyparsing import CaselessLiteral, WordEnd, WordStart, alphanums

app = FastAPI()

WORD_CHARS = alphanums + "_"


class Search(BaseModel):
    word: str
    text: str


def whole_word(word):
    return WordStart(WORD_CHARS) + CaselessLiteral(word) + WordEnd(WORD_CHARS)


@app.post("/search")
def search(query: Search):
    if not query.word.isalnum():
        raise HTTPException(400, "search for a single word")
    found = whole_word(query.word).scan_string(query.text)
    return {"ends": [end for _, _, end in found]}
