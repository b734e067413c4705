"""Plans a receipt printer's job: a sheet ends after each CUT line."""

from fastapi import FastAPI, HTTPException
from more_itertools import split_after
from pydantic import BaseModel

app = FastAPI()


class Job(BaseModel):
    lines: list[str]
    max_sheets: int | None = None


def is_cut(line):
    return line == "CUT"


@app.post("/jobs/plan")
def plan(job: Job):
    if job.max_sheets is not None and job.max_sheets < 1:
        raise HTTPException(400, "a job needs at least one sheet")
    cuts = -1 if job.max_sheets is None else job.max_sheets - 1
    sheets = list(split_after(job.lines, is_cut, maxsplit=cuts))
    return {"count": len(sheets), "sheets": sheets}
