import signal
import threading

import pytest

from autodebugger.interrupts import Terminated, interruptible


@pytest.mark.parametrize(
    ("number", "raised"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, Terminated)]
)
def test_a_signal_that_lands_in_a_finalizer_still_stops_the_work(number, raised):
    class Unlucky:
        def __del__(self):
            signal.raise_signal(number)

    with pytest.raises(KeyboardInterrupt) as stopped, interruptible():
        Unlucky()
        threading.Event().wait(60)
    assert type(stopped.value) is raised
