"""The settings of logs, metrics and runbooks."""

from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, SecretStr, field_validator

from autodebugger.settings.lists import AS_JSON, listed
from autodebugger.settings.risks import HARMLESS, PLACE, Risk

_READS = Risk("decides which of a server's data is read")
_TRUSTS = Risk("decides which servers are trusted")


def _paths(value: Any) -> Any:
    return listed(value, lambda text: [path.strip() for path in text.split(",") if path.strip()])


def _address(url: str) -> str:
    parts = urlsplit(url)
    is_plain = url.isprintable() and " " not in url and not (parts.query or parts.fragment)
    if (
        parts.scheme not in ("http", "https")
        or not parts.hostname
        or not is_plain
        or parts.port == 0
    ):
        raise ValueError("it must be a server's address, such as http://localhost:9090")
    return parts.geturl()


Places = Annotated[tuple[Path, ...], BeforeValidator(_paths), PLACE]
Address = Annotated[str, AfterValidator(_address)]


class SourceSettings(BaseModel, frozen=True, defer_build=True):
    log_files: Places = ()
    """Log files, folders or globs: a list, or paths with commas between them."""
    metric_files: Places = ()
    """CSV or JSON exports of metrics: files, folders or globs."""
    runbook_paths: Places = ()
    """Runbooks and notes on past incidents, in Markdown: files, folders or globs."""
    log_timezone: Annotated[str | None, HARMLESS] = None
    """The zone of times that name none, such as `Europe/Paris`. Default: this machine's."""
    date_order: Annotated[Literal["dmy", "mdy"] | None, HARMLESS] = None
    """How to read a date such as 01/02/2026 in a log or an export."""
    metric_names: Annotated[dict[str, str], AS_JSON, _READS] = {}
    """From our name for a metric to yours: a column, a Prometheus name, or a PromQL query."""
    source_timeout: Annotated[float, Field(gt=0, le=3600), HARMLESS] = 30.0
    """The seconds to wait for one answer from Prometheus, Loki or Elasticsearch."""
    source_max_lines: Annotated[int, Field(ge=1, le=1_000_000), HARMLESS] = 50_000
    """The most lines that one call takes from Loki or Elasticsearch."""
    source_ca_file: Annotated[Path | None, _TRUSTS] = None
    """A PEM file of more authorities to trust for those three."""
    prometheus_url: Address | None = None
    """The address of Prometheus, or of a server with its API."""
    prometheus_selector: Annotated[str, _READS] = ""
    """The labels of the service's series, such as `{job="shop"}`."""
    prometheus_rate_seconds: Annotated[int, Field(ge=1, le=86400), HARMLESS] = 60
    """The least time over which rates are taken. It must span two scrapes or more."""
    prometheus_token: SecretStr | None = None
    """A bearer token for Prometheus."""
    prometheus_user: str | None = None
    """The user for basic authentication with Prometheus."""
    prometheus_password: SecretStr | None = None
    """That user's password."""
    loki_url: Address | None = None
    """The address of Loki, without `/loki/api`."""
    loki_selector: Annotated[str, _READS] = ""
    """The service's streams, such as `{app="shop"}`."""
    loki_tenant: Annotated[str | None, _READS] = None
    """The tenant, sent as `X-Scope-OrgID`."""
    loki_token: SecretStr | None = None
    """A bearer token for Loki."""
    loki_user: str | None = None
    """The user for basic authentication with Loki."""
    loki_password: SecretStr | None = None
    """That user's password, or a Grafana Cloud token."""
    elasticsearch_url: Address | None = None
    """The address of Elasticsearch or OpenSearch."""
    elasticsearch_index: Annotated[str, _READS] = "logs-*"
    """The indices that hold the logs."""
    elasticsearch_filter: Annotated[str, _READS] = ""
    """A Lucene query for the service's documents, such as `service.name:shop`."""
    elasticsearch_time_field: Annotated[str, HARMLESS] = "@timestamp"
    """The field that holds a document's time."""
    elasticsearch_api_key: SecretStr | None = None
    """An API key for Elasticsearch, in its encoded form."""
    elasticsearch_token: SecretStr | None = None
    """A bearer token for Elasticsearch."""
    elasticsearch_user: str | None = None
    """The user for basic authentication with Elasticsearch."""
    elasticsearch_password: SecretStr | None = None
    """That user's password."""

    @property
    def has_sources(self) -> bool:
        """Whether any log, metric or runbook of the user's is named."""
        servers = (self.prometheus_url, self.loki_url, self.elasticsearch_url)
        return any((self.log_files, self.metric_files, self.runbook_paths, *servers))

    @field_validator("log_timezone")
    @classmethod
    def _zone(cls, name: str | None) -> str | None:
        try:
            return name and ZoneInfo(name).key
        except (KeyError, ValueError, OSError) as error:
            raise ValueError(f"{name!r} is not a zone such as UTC or Europe/Paris") from error
