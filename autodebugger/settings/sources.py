"""The settings of logs, metrics and runbooks."""

from pydantic import BaseModel


class SourceSettings(BaseModel, frozen=True, use_attribute_docstrings=True):
    pass
