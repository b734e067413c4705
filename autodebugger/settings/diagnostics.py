"""The settings of diagnostics, approval and remediation."""

from pydantic import BaseModel


class DiagnosticSettings(BaseModel, frozen=True, use_attribute_docstrings=True):
    pass
