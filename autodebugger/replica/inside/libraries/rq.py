"""RQ: a job goes into the replica's own Redis, where no worker listens."""

from __future__ import annotations

import functools
from typing import Any

from .. import replay


def adapt(module: Any) -> None:
    usual = module.Queue.create_job

    @functools.wraps(usual)
    def create_job(self: Any, *arguments: Any, **options: Any) -> Any:
        job = usual(self, *arguments, **options)
        if self._is_async:  # Else it runs here and now.
            given = str(job.get_call_string()).removeprefix(str(job.func_name))
            replay.log(kind="job", what=job.func_name, detail=given)
        return job

    module.Queue.create_job = create_job
