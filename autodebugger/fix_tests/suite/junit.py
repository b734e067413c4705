"""JUnit XML, as a file or amid a command's output."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree

from autodebugger.fix_tests.suite.cases import Case, error_in

_ROOT = re.compile(r"<(testsuites?)[\s>]")
# Runners copy a test's output into the report, with characters that XML forbids.
_FORBIDDEN = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]"
    r"|&#(?:[0-8]|1[124-9]|2\d|3[01]|x0?[0-8bcef]|x1[\da-f]);",
    re.I,
)


def cases_in(text: str) -> Iterator[Case]:
    """None for other XML, or for a report that was cut off."""
    if not (start := _ROOT.search(text)):
        return
    # From the root on, so that no declaration of an encoding or of an entity is read.
    report = "".join(text[start.start() :].rpartition(f"</{start[1]}>")[:2])
    try:
        root = ElementTree.fromstring(f"<reports>{_FORBIDDEN.sub('', report)}</reports>")
    except ElementTree.ParseError:
        return
    tests = [(suite, test) for suite in root.iter() for test in suite.findall("testcase")]
    # A report that lists nothing which passes is a linter's.
    lists_passes = any(_result(test) is None for _, test in tests)
    for suite, test in tests:
        parts = (test.get("classname") or suite.get("name"), test.get("name"))
        name, result = "::".join(filter(None, parts)), _result(test)
        if result is None or result.tag == "skipped":
            yield Case(name, "passed" if result is None else "skipped", is_finding=len(tests) == 1)
            continue
        details = (result.text or "").strip()
        message = result.get("message") or details.rpartition("\n")[2]
        error = result.get("type") or error_in(message) or error_in(details) or "failure"
        yield Case(name, "failed", error, message, details[-4000:], is_finding=not lists_passes)


def _result(test: ElementTree.Element) -> ElementTree.Element | None:
    results = (each for tag in ("failure", "error", "skipped") for each in test.findall(tag))
    return next(results, None)
