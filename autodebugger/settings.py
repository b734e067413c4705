"""Settings: from flags, then the environment and `.env`, then the repo's TOML."""

import os
from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel, SecretStr


class Settings(BaseModel, frozen=True):
    """Each field is the variable `AD_<FIELD>`, and the key `<field>` in TOML."""

    repository_path: Path | None = None
    probes_path: Path | None = None
    snapshot_path: Path | None = None
    result_path: Path | None = None
    symbol_path: Path | None = None
    bc_path: str | None = None
    git_user: str | None = None
    git_password: SecretStr | None = None
    model: str | None = None
    openai_key: SecretStr | None = None
    openai_model: str | None = None
    openai_base_url: str | None = None
    redact_names: tuple[str, ...] = ()
    redact_patterns: tuple[str, ...] = ()


def load_settings(repo: Path | None, consent: Callable[[str], bool] | None = None) -> Settings:
    """Read the settings that apply to `repo`."""
    named = {name: os.environ.get(f"AD_{name.upper()}") for name in Settings.model_fields}
    return Settings.model_validate({name: value for name, value in named.items() if value})
