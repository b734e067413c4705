"""The settings of the panel and of memory."""

from pydantic import BaseModel


class PanelSettings(BaseModel, frozen=True, use_attribute_docstrings=True):
    pass
