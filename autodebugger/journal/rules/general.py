"""Rules that any program's graph can name."""

from typing import Any

from autodebugger.journal.rules import Ports, rule


@rule
def at_least(ports: Ports, count: int = 1) -> bool:
    """Whether `count` inputs are true."""
    return sum(map(bool, ports.values())) >= count


@rule
def lowest(ports: Ports) -> Any:
    """The least input."""
    return min(ports.values())


@rule
def highest(ports: Ports) -> Any:
    """The greatest input."""
    return max(ports.values())


@rule
def total(ports: Ports) -> Any:
    """The sum of the inputs."""
    return sum(ports.values())


@rule
def most_common(ports: Ports) -> Any:
    """The value that more inputs have than any other; null on a tie."""
    votes = list(ports.values())
    most = max(map(votes.count, votes), default=0)
    winners = [vote for vote in votes if votes.count(vote) == most]
    return winners[0] if winners and len(winners) == most else None
