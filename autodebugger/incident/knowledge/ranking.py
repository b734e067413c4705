"""Which texts fit a query best: BM25 over stemmed words, by SQLite's full-text search."""

import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing

_MOST_WORDS = 100
_TITLE_WEIGHT = 4.0
_COMMON = re.compile(
    "a|an|and|are|as|at|be|been|but|by|can|do|does|for|from|has|have|how|if|in|is|it|its|my|no|not"
    "|of|on|or|our|since|so|some|than|that|the|then|there|this|to|was|we|what|when|why|with|.|\\d+"
)


def ranked(query: str, texts: Sequence[tuple[str, str]]) -> list[tuple[int, float]]:
    """The position and the score of each (title, body) that fits, best first. The best scores 1."""
    words = re.findall(r"[^\W_]+", _apart(query).lower())
    telling = [w for w in words if re.fullmatch(r"[45]\d\d", w) or not _COMMON.fullmatch(w)]
    if not (telling and texts):
        return []
    match = " OR ".join(f'"{word}"' for word in list(dict.fromkeys(telling))[:_MOST_WORDS])
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE t USING fts5(title, body, tokenize='porter unicode61')")
        rows = ((n, _apart(title), _apart(body)) for n, (title, body) in enumerate(texts))
        db.executemany("INSERT INTO t(rowid, title, body) VALUES (?, ?, ?)", rows)
        found = db.execute(
            "SELECT rowid, bm25(t, ?, 1.0) AS fit FROM t WHERE t MATCH ? ORDER BY fit, rowid",
            (_TITLE_WEIGHT, match),
        ).fetchall()
    return [(position, round(fit / found[0][1], 3)) for position, fit in found]


def _apart(text: str) -> str:
    """So that `PoolTimeout` is found by `pool` and by `timeout` as well."""
    text = text.encode(errors="replace").decode()
    joined = re.findall(r"\b(?=\w*[a-z][A-Z])[A-Za-z]{4,60}\b", text)
    return " ".join([text, *(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", word) for word in joined)])
