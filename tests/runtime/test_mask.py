"""Python's own `__code__` attribute comes back, however long something holds rewritten code."""

import sys

import pytest

from tests.runtime.test_libraries import TOOLS
from tests.support.puppet import puppet
from tests.support.servers import wait_for


@pytest.mark.slow
def test_the_mask_goes_with_a_traceback_that_outlives_every_look_for_leftovers(tmp_path):
    with puppet(tmp_path, sys.executable) as process:
        process.run(TOOLS)
        process.module("""
            KEPT = []
            def main():
                try:
                    1 / 0
                except ZeroDivisionError as error:
                    KEPT.append(error)
        """)
        process.run("recorder.rewriter._LOOKS_FOR_LEFTOVERS = (0,)")
        process.run("taker = armed(m); recorded(taker, m.main); taker.close(); del taker")
        wait_for(lambda: not process("recorder.rewriter._leftover_looks"))
        assert process("[is_masked(), is_rewritten(m.main)]") == [True, False]
        process.run("m.KEPT.clear(); gc.collect()")
        wait_for(lambda: not process("is_masked()"))
