"""Whether a slice and a reconstruction slow down as a journal grows tenfold.

    python benchmarks/journal/scale.py [--events 100000] [--postgres URL URL]

Each journal is one run, the hardest case: the run's id narrows nothing. The events that are asked
about lie evenly among the rest, and are the same in both. Exits with 1 if a ratio is above 2.
"""

import argparse
import statistics
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from autodebugger.journal import schema
from autodebugger.journal.events import EventDraft
from autodebugger.journal.sqlite import SqliteStore
from autodebugger.journal.state import blank
from autodebugger.journal.store import seal, to_save
from autodebugger.journal.trace.queries import reconstruct

RUN, AGENT = "run", "Subject"
OWN = 255
"""The events in the slice. The state after them is 31 events past a saved one, the farthest."""
ROUNDS = 40
AT_ONCE = 50_000
"""The store gives up on a statement that takes PostgreSQL more than a few seconds."""

# Bystanders are written in SQL: folding a million states would take minutes, and none is read.
NUMBERS = "WITH RECURSIVE n(i) AS (SELECT {first} UNION ALL SELECT i + 1 FROM n WHERE i < {last}) "
OTHERS = " FROM n WHERE i - i / {gap} * {gap} <> 0 OR i > {gap} * {own}"
FILL = [
    "INSERT INTO events SELECT 'run', i, 'e' || i, 'Other' || (i & 7), i / 8 + 1, 'progress', "
    "'2026-01-01T00:00:00+00:00', '{{\"text\": \"" + "x" * 120 + "\"}}', '" + "0" * 64 + "'",
    "INSERT INTO edges SELECT 'run', 'e' || i, 0, 'e' || (i - 1)",
    "INSERT INTO edges SELECT 'run', 'e' || i, 1, 'e' || (i / 2)",
]
FILL_STATES = (
    "INSERT INTO states SELECT 'run', 'Other' || (i & 7), i / 8 + 1, '" + "x" * 400 + "' "
    "FROM n WHERE (i & 255) < 8"
)


def fill(store, size):
    """Returns the id of the subject's last event."""
    gap, state, ids = size // (OWN + 1), blank(AGENT), []
    with store._transaction(lock=RUN) as connection:
        if connection.exec_driver_sql("SELECT count(*) FROM events").scalar():
            sys.exit(f"{store.name} is not empty.")
        for statement in [*(each + OTHERS for each in FILL), FILL_STATES]:
            for done in range(0, size, AT_ONCE):
                part = {"first": done + 1, "last": min(done + AT_ONCE, size)}
                connection.exec_driver_sql((NUMBERS + statement).format(**part, gap=gap, own=OWN))
        for position in range(gap, gap * OWN + 1, gap):
            draft = EventDraft(
                run_id=RUN,
                agent_id=AGENT,
                event_type="message",
                timestamp=datetime.now(UTC),
                causal_parent_ids=tuple(ids[-2:]),
                payload={"text": "x" * 120},
            )
            event, state = seal(draft, position, state)
            schema.insert_events(connection, [event], position)
            schema.insert_states(connection, RUN, filter(None, [to_save(state)]))
            ids.append(event.id)
        assert connection.exec_driver_sql("SELECT count(*) FROM events").scalar() == size
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql("ANALYZE")  # As autovacuum would have by now.
    assert len(store.slice(RUN, ids[-1])) == OWN
    assert reconstruct(store, RUN, AGENT, OWN).sha256 == event.state_hash
    return ids[-1]


def compare(name, stores, sizes):
    """The two journals take turns, so that a busy machine slows both alike."""
    last = [fill(store, size) for store, size in zip(stores, sizes, strict=True)]
    questions = {
        "slice": lambda n: stores[n].slice(RUN, last[n]),
        "reconstruct": lambda n: reconstruct(stores[n], RUN, AGENT, OWN),
    }
    for question, ask in questions.items():
        times = [], []
        for n in [0, 1] * ROUNDS:
            start = time.perf_counter()
            ask(n)
            times[n].append((time.perf_counter() - start) * 1000)
        small, large = map(statistics.median, times)
        print(f"| {name} | {question} | {small:.1f} ms | {large:.1f} ms | {large / small:.2f} |")
        yield large / small
    for store in stores:
        store.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--events", type=int, default=100_000, help="in the smaller journal")
    parser.add_argument("--postgres", nargs=2, metavar="URL", help="two empty scratch databases")
    given = parser.parse_args()
    if given.events <= OWN:
        parser.error(f"--events must be above {OWN}")
    sizes = given.events, given.events * 10
    print(f"| Store | Query | {sizes[0]:,} events | {sizes[1]:,} events | Ratio |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        stores = [SqliteStore(Path(folder, f"{size}.sqlite")) for size in sizes]
        ratios = list(compare("SQLite", stores, sizes))
    if given.postgres:
        from autodebugger.journal.postgres import PostgresStore

        stores = [PostgresStore(url) for url in given.postgres]
        for store in stores:
            store.prepare()
        ratios += compare("PostgreSQL", stores, sizes)
    sys.exit(max(ratios) > 2)


if __name__ == "__main__":
    main()
