"""The Logs plugin: files, Loki and Elasticsearch."""

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from autodebugger.incident.gathered import SourceReport
from autodebugger.incident.logs.records import Documents, ErrorLogs, Level, LogPatterns, LogRecords
from autodebugger.incident.metrics.series import LokiAnswer
from autodebugger.incident.times import Window
from autodebugger.incident.tools.common import ResponseFormat, Since, Until, deliver, moment, window
from autodebugger.session.debug_session import DebugSession
from autodebugger.session.run import Run
from autodebugger.support.plaintext import counted
from autodebugger.tools.registry import tool

if TYPE_CHECKING:
    from autodebugger.incident.logs.scan import LogPass

PLUGIN = "Logs"

Sources = Annotated[
    tuple[str, ...],
    Field(description="loki, elasticsearch, or files in the repo. Default: all that are set."),
]
Limit = Annotated[int, Field(ge=1, le=1000, description="The most to keep. All are counted.")]
Least = Annotated[Level, Field(description="The least level.")]
Text = Annotated[str, Field(max_length=4000)]


@tool(PLUGIN, default=False)
def search_logs(
    session: DebugSession,
    query: Annotated[Text, Field(description='Words that must all occur, or a "quoted phrase".')],
    regex: Annotated[bool, Field(description="The query is a regular expression.")] = False,
    level: Least = "unknown",
    since: Since = "",
    until: Until = "",
    sources: Sources = (),
    limit: Limit = 50,
    response_format: ResponseFormat = "concise",
) -> LogRecords:
    """Count the log records that match, in any letter case, and get the latest of them.

    A traceback is part of its record. The query `snapshot` finds those that probes wrote to logs.
    """
    from autodebugger.incident.logs.analyses import find_records
    from autodebugger.incident.logs.scan import Query

    run = session.run
    asked = Query(query, regex, level, window(run, since, until))
    return deliver(
        run, find_records(_open(run, sources, asked.window), asked, limit), response_format
    )


@tool(PLUGIN, default=False)
def get_error_logs(
    session: DebugSession,
    since: Since = "",
    until: Until = "",
    sources: Sources = (),
    limit: Limit = 50,
    response_format: ResponseFormat = "concise",
) -> ErrorLogs:
    """Get the errors in the logs, grouped by kind, and the requests that were answered with 5xx."""
    from autodebugger.incident.logs.analyses import find_errors
    from autodebugger.incident.logs.scan import Query

    run = session.run
    asked = Query(level="error", window=window(run, since, until))
    found = find_errors(_open(run, sources, asked.window), asked, limit, run.redactor.text)
    return deliver(run, found, response_format)


@tool(PLUGIN, default=False)
def analyze_log_patterns(
    session: DebugSession,
    split: Annotated[
        str, Field(description="The time that divides before from after. Default: it is found.")
    ] = "",
    since: Since = "",
    until: Until = "",
    sources: Sources = (),
    limit: Limit = 100,
    response_format: ResponseFormat = "concise",
) -> LogPatterns:
    """Group log records by template, and say which are new, rising, gone or rare."""
    from autodebugger.incident.logs.analyses import find_patterns
    from autodebugger.incident.logs.scan import Query

    run = session.run
    asked = Query(window=window(run, since, until))
    scan = _open(run, sources, asked.window)
    found = find_patterns(scan, asked, limit, run.redactor.text, moment(run, split))
    return deliver(run, found, response_format)


@tool(PLUGIN, default=False)
def get_recent_logs(
    session: DebugSession,
    limit: Limit = 50,
    level: Least = "unknown",
    since: Since = "",
    sources: Sources = (),
    response_format: ResponseFormat = "concise",
) -> LogRecords:
    """Get the latest log records."""
    from autodebugger.incident.logs.analyses import find_records
    from autodebugger.incident.logs.scan import Query

    run = session.run
    asked = Query(level=level, window=window(run, since, ""))
    scan = _open(run, sources, asked.window, tail=level == "unknown" and not since)
    return deliver(run, find_records(scan, asked, limit), response_format)


@tool(PLUGIN, default=False)
def query_loki(
    session: DebugSession,
    query: Annotated[Text, Field(min_length=1, description="LogQL.")],
    since: Since = "",
    until: Until = "",
    limit: Annotated[int, Field(ge=1, le=10_000, description="The most lines.")] = 100,
    response_format: ResponseFormat = "concise",
) -> LokiAnswer:
    """Run a LogQL query. A log query gives the latest records, and a metric query gives series."""
    from autodebugger.incident.metrics.collection import ask_loki

    run = session.run
    found = ask_loki(run.settings, query, window(run, since, until).closed(), limit)
    return deliver(run, found, response_format)


@tool(PLUGIN, default=False)
def query_elasticsearch(
    session: DebugSession,
    query: Annotated[
        Text | dict[str, Any], Field(description="Lucene syntax, or a clause of the query DSL.")
    ] = "*",
    index: Annotated[str, Field(max_length=500, description="Default: the configured one.")] = "",
    aggregations: Annotated[dict[str, Any] | None, Field(description="As under `aggs`.")] = None,
    since: Since = "",
    until: Until = "",
    limit: Annotated[int, Field(ge=0, le=20_000, description="The most documents.")] = 100,
    response_format: ResponseFormat = "concise",
) -> Documents:
    """Search Elasticsearch or OpenSearch, and get the newest documents."""
    from autodebugger.incident.logs.elasticsearch import clause, search
    from autodebugger.incident.servers import connect

    run = session.run
    settings, span = run.settings, window(run, since, until).closed()
    index, time_field = index or settings.elasticsearch_index, settings.elasticsearch_time_field
    with connect(settings, "elasticsearch") as remote:
        hits = search(remote, index, time_field, [clause(query)], span, limit, aggregations)
    found = Documents(
        summary=f"{counted(hits.total, 'document')} in {index}, {span}.",
        sources=(SourceReport.of("elasticsearch", hits.warnings),),
        total=hits.total,
        documents=tuple(document for _, document in hits.documents),
        aggregations=hits.aggregations,
    )
    return deliver(run, found, response_format)


def _open(run: Run, only: tuple[str, ...], span: Window, *, tail: bool = False) -> "LogPass":
    from autodebugger.incident.logs.log_sources import open_logs

    return open_logs(run.settings, run.workspace.repo, span, run.say, only, tail=tail)
