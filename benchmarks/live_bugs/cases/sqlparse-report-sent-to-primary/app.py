"""Routes a query: reads go to the replica, all else to the primary."""

import sqlparse
from fastapi import FastAPI
from pydantic import BaseModel, Field

app = FastAPI()


class Query(BaseModel):
    sql: str = Field(min_length=1)


@app.post("/queries/route")
async def route(query: Query):
    kind = sqlparse.parse(query.sql)[0].get_type()
    return {"kind": kind, "database": "replica" if kind == "SELECT" else "primary"}
