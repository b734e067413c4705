"""The Metrics plugin: Prometheus, exports, request logs and the local process."""

from typing import Annotated

from pydantic import Field

from autodebugger.incident.metrics.series import Metrics
from autodebugger.incident.tools.common import ResponseFormat, Since, Until, deliver, window
from autodebugger.session.debug_session import DebugSession
from autodebugger.tools.registry import tool

PLUGIN = "Metrics"

Route = Annotated[
    str, Field(description="Such as /orders: leaves out the series that are of other routes.")
]


@tool(PLUGIN, default=False)
def get_performance_metrics(
    session: DebugSession,
    route: Route = "",
    since: Since = "",
    until: Until = "",
    response_format: ResponseFormat = "concise",
) -> Metrics:
    """Get latency and traffic, with any change in them."""
    found = _gather(session, ("latency", "traffic"), since, until, route=route)
    return deliver(session.run, found, response_format)


@tool(PLUGIN, default=False)
def get_error_rates(
    session: DebugSession,
    route: Route = "",
    since: Since = "",
    until: Until = "",
    response_format: ResponseFormat = "concise",
) -> Metrics:
    """Get the rates of errors, with any change in them."""
    return deliver(
        session.run, _gather(session, ("errors",), since, until, route=route), response_format
    )


@tool(PLUGIN, default=False)
def get_resource_metrics(
    session: DebugSession,
    pid: Annotated[
        int | None,
        Field(gt=0, lt=2**31, description="A local process to watch. Default: the service's."),
    ] = None,
    seconds: Annotated[float, Field(ge=0, le=120, description="How long to watch it.")] = 1,
    since: Since = "",
    until: Until = "",
    response_format: ResponseFormat = "concise",
) -> Metrics:
    """Get memory, CPU, open files, threads, connections, disk and queues, with their limits.

    The samples of a local process add up over the calls of a run, and analyze_trends sees them.
    """
    from autodebugger.incident.metrics.meanings import RESOURCES

    if pid or session.url:
        session.sampler.observe(pid or str(session.url), seconds)
    return deliver(session.run, _gather(session, RESOURCES, since, until), response_format)


@tool(PLUGIN, default=False)
def analyze_trends(
    session: DebugSession,
    metric: Annotated[
        str | None,
        Field(
            max_length=200,
            description="A name, a glob, or a kind: latency, traffic, errors, memory, cpu, files, "
            "threads, connections, disk, queue. Default: all.",
        ),
    ] = None,
    ceiling: Annotated[
        float | None,
        Field(gt=0, allow_inf_nan=False, description="Its limit, where no source has one."),
    ] = None,
    since: Since = "",
    until: Until = "",
    response_format: ResponseFormat = "concise",
) -> Metrics:
    """Find change points, anomalies, and leaks with their rate and time to exhaustion."""
    found = _gather(session, (metric,) if metric else (), since, until, ceiling=ceiling)
    return deliver(session.run, found, response_format)


@tool(PLUGIN, default=False)
def query_prometheus(
    session: DebugSession,
    query: Annotated[str, Field(min_length=1, max_length=10_000, description="PromQL.")],
    since: Annotated[
        str, Field(description="A time, or an age such as 15m. Default: one instant, `until`.")
    ] = "",
    until: Until = "",
    step: Annotated[
        float | None,
        Field(ge=0.001, le=1e8, description="Seconds between samples. Default: 240 samples."),
    ] = None,
    response_format: ResponseFormat = "concise",
) -> Metrics:
    """Run a PromQL query, at one instant or over a range."""
    from autodebugger.incident.metrics.collection import ask_prometheus

    run = session.run
    found = ask_prometheus(run.settings, query, window(run, since, until), step)
    return deliver(run, found, response_format)


def _gather(
    session: DebugSession,
    wanted: tuple[str, ...],
    since: str,
    until: str,
    *,
    route: str = "",
    ceiling: float | None = None,
) -> Metrics:
    from autodebugger.incident.metrics.collection import gather
    from autodebugger.incident.metrics.meanings import Wanted

    run = session.run
    asked = Wanted(wanted, window(run, since, until), route)
    return gather(run.settings, run.workspace.repo, asked, session.sampler, run.say, ceiling)
