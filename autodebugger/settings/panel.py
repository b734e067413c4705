"""The settings of the panel and of memory."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, field_validator

from autodebugger.settings.risks import HARMLESS, SPENDS

_LANGUAGES = {"english": "en", "spanish": "es", "español": "es", "espanol": "es"}

ProblemKind = Literal["error", "performance", "data", "security"]


class PanelSettings(BaseModel, frozen=True, defer_build=True):
    diagnostic_model: str | None = None
    """The panel's diagnostician, as `provider/name`. Default: the run's model."""
    skeptic_model: str | None = None
    """The panel's skeptic. Default: the run's model."""
    moderator_model: str | None = None
    """The panel's moderator. Default: the run's model."""
    panel_rounds: Annotated[int, Field(ge=1, le=20), SPENDS] = 4
    """The most rounds that the panel debates in one session."""
    compress_history: Annotated[bool, HARMLESS] = True
    """Show the panel a few lines of each round before the last, in place of all that was said."""
    prompt_language: Annotated[Literal["en", "es"], HARMLESS] = "en"
    """The language of the panel's prompts and answers: English or Spanish."""
    problem_kind: Annotated[ProblemKind | None, HARMLESS] = None
    """Which of the panel's prompts to use. Default: chosen from the problem."""
    memory: Annotated[bool, HARMLESS] = True
    """Recall the causes of similar past runs, and learn from this one."""

    @field_validator("prompt_language", mode="before")
    @classmethod
    def _language(cls, value: Any) -> Any:
        """`ES`, `Spanish` and a locale such as `es_MX.UTF-8` all say the same."""
        if not isinstance(value, str):
            return value
        name = value.strip().lower().replace("-", "_").partition("_")[0]
        return _LANGUAGES.get(name, name)
