"""The local time is converted to another zone, and never just given its name."""

import pytest

from autodebugger.repair.context import TemplateContext
from autodebugger.repair.templates import candidates
from autodebugger.repair.tidy import tidy_patch
from tests.support.studies import study_of


@pytest.mark.parametrize(
    "body", ["return x < datetime.now()", "now = datetime.now(); return x < now"]
)
def test_the_local_time_is_not_relabelled(tmp_path, body):
    source = (
        "from datetime import UTC, datetime\ndef f():\n"
        f"    x = datetime(2020, 1, 1, tzinfo=UTC)\n    {body.replace('; ', chr(10) + '    ')}\n"
    )
    localization = study_of(tmp_path, source, "f()", expected=True)
    places = localization.observed.statements
    contexts = (
        TemplateContext(localization, localization.code.statement(place)) for place in places
    )
    own = [each for c in contexts for each in candidates(c) if each.template == "naive_time"]
    texts = "".join(tidy_patch(each, localization.code).diff() for each in own).replace(
        "now()", "now"
    )
    assert "now.astimezone(UTC)" in texts
    assert "now.replace(tzinfo=UTC)" not in texts and "now.replace(tzinfo=x" not in texts
