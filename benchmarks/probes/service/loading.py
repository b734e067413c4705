"""Prints what a new process has spent once a tool is ready in it. It imports little itself."""

import os
import time

import peers
import subject


def runtime_is_ready():
    if peers.SCENARIO != "idle":
        running = type(subject.quote).__code__.__get__(subject.quote)
        return "__autodebugger_probes__" in running.co_names
    folder = os.path.join(".autodebugger", "runtime", "processes")
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return any(str(os.getpid()) in name for name in names)


peers.start()
deadline = time.monotonic() + 60
while os.environ["BENCHMARK_TOOL"] == "Auto Debugger" and not runtime_is_ready():
    assert time.monotonic() < deadline, "the runtime did not start"
    time.sleep(0.005)
seconds = time.process_time()
with open("/proc/self/statm") as memory:
    print(seconds, int(memory.read().split()[1]) * os.sysconf("SC_PAGE_SIZE"), flush=True)
os._exit(0)
