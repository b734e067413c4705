"""Plans a backup. Exclusion rules are written as in .gitignore."""

from fastapi import FastAPI, HTTPException
from pathspec import PathSpec
from pydantic import BaseModel

app = FastAPI()


class Backup(BaseModel):
    exclude: list[str]
    files: list[str]


@app.post("/backups/plan")
def plan(backup: Backup):
    if not backup.files:
        raise HTTPException(400, "nothing to back up")
    rules = PathSpec.from_lines("gitwildmatch", backup.exclude)
    return {"copy": sorted(name for name in backup.files if not rules.match_file(name))}
