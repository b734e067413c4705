"""Carrying a change over to another version of its file."""

from difflib import SequenceMatcher


def carry_over(before: bytes, after: bytes, onto: bytes) -> bytes | None:
    """Make in `onto` the change from `before` to `after`; `None` if it lacks the changed lines.

    `git merge-file` gives up when two edits merely touch, as a debugging `print` beside the
    faulty line does, and when the line endings differ. Here only the same line is a conflict.
    """
    if onto == before:
        return after
    ending = b"\r\n" if b"\r\n" in onto else b"\n"
    # An editor may have added or dropped the last line's ending, which changes no line.
    old, new, result = (_ended(data, ending).splitlines(True) for data in (before, after, onto))
    blocks = _compare(old, result).get_matching_blocks()
    places = {block.a + n: block.b + n for block in blocks for n in range(block.size)}
    # The edges of the file are anchors too, for lines that are added there.
    places |= {-1: -1, len(old): len(result)}
    if (b"\r\n" in before) != (b"\r\n" in onto):
        new = [_plain(line).replace(b"\n", ending) for line in new]

    for kind, start, end, new_start, new_end in reversed(_compare(old, new).get_opcodes()):
        if kind == "equal":
            continue
        place = _gap(places, start) if start == end else _span(places, start, end)
        if place is None:
            return None
        result[place : place + end - start] = new[new_start:new_end]
    merged = b"".join(result)
    return merged if _ended(onto, ending) == onto else merged.removesuffix(ending)


def _ended(data: bytes, ending: bytes) -> bytes:
    return data if not data or data.endswith((b"\n", b"\r")) else data + ending


def _plain(line: bytes) -> bytes:
    return line.replace(b"\r\n", b"\n")


def _compare(left: list[bytes], right: list[bytes]) -> SequenceMatcher[bytes]:
    return SequenceMatcher(None, [*map(_plain, left)], [*map(_plain, right)])


def _span(places: dict[int, int], start: int, end: int) -> int | None:
    """Where these lines are, if they are all there and still together."""
    first = places.get(start)
    if first is None or any(places.get(start + n) != first + n for n in range(end - start)):
        return None
    return first


def _gap(places: dict[int, int], line: int) -> int | None:
    """Where the gap above a line is, if its neighbours agree."""
    gaps = {places[at] + shift for at, shift in ((line - 1, 1), (line, 0)) if at in places}
    return gaps.pop() if len(gaps) == 1 else None
