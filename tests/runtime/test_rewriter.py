import pytest

from tests.support.puppet import puppet
from tests.support.pythons import VERSIONS, find_python
from tests.support.servers import wait_for

TOOLS = """
    import ast, copy, gc, os, threading, weakref
    from _autodebugger_runtime.rewrite import heap
    from _autodebugger_runtime.rewrite import rewriter

    def appending(text):
        def rewrite(tree):
            for node in ast.walk(tree):
                if isinstance(node, ast.Constant) and str(node.value).startswith("v"):
                    node.value += text
        return rewrite

    def doubling(tree):
        [outer] = [node for node in tree.body if getattr(node, "name", "") == "outer"]
        first, last = (ast.Module(copy.deepcopy(outer.body), []) for _ in "12")
        appending("-first")(first), appending("-last")(last)
        outer.body = [ast.If(ast.Name("FIRST", ast.Load()), first.body, last.body)]

    def apply(layer, rewrite):
        return rewriter.apply_layer({os.path.realpath(m.__file__): rewrite}, layer).popitem()[1]
"""
SOURCE = """
    FIRST = False
    def outer():
        def inner():
            return "v"
        return inner, lambda: "va", lambda: 1, lambda: "vb"
    made = outer()
"""


@pytest.fixture(scope="module", params=VERSIONS)
def live(request, tmp_path_factory):
    with puppet(tmp_path_factory.mktemp("rewriter"), find_python(request.param)) as process:
        process.run(TOOLS)
        yield process


def test_layers_compose_by_name_and_come_off_one_by_one(live):
    live.module(SOURCE)
    assert live("apply('b', appending('B'))") == 4
    live("apply('a', appending('A'))")
    assert live("[f() for f in m.made]") == ["vAB", "vaAB", 1, "vbAB"]
    live("apply('b', None)")
    assert live("[f() for f in m.outer()]") == ["vA", "vaA", 1, "vbA"]
    live("rewriter.remove_layer('a')")
    assert live("[f() for f in m.made]") == ["v", "va", 1, "vb"]


def test_a_live_closure_gets_the_last_copy_and_every_copy_is_restored(live):
    live.module(SOURCE)
    live.run("apply('a', doubling); m.FIRST = True; during = m.outer()")
    assert live("[f() for f in m.made]") == ["v-last", "va-last", 1, "vb-last"]
    assert live("during[0]()") == "v-first"
    live("rewriter.remove_layer('a')")
    assert live("[f() for f in during]") == ["v", "va", 1, "vb"]


def test_a_rewrite_that_fails_changes_nothing(live):
    live.module(SOURCE)
    live("apply('a', appending('A'))")
    outcome = "apply('b', lambda tree: 1 / 0)"
    assert "ZeroDivisionError" in live(f"str({outcome})")
    assert live("m.made[0]()") == "vA"


def test_a_layer_follows_its_module_through_an_edit_and_a_reload(live):
    name = live.module(SOURCE)
    live("apply('a', appending('A'))")
    (live.repo / f"{name}.py").write_text("def fresh():\n    return 'v2'\n")
    assert live("__import__('importlib').reload(m).fresh()") == "v2A"


def test_functions_that_a_loading_module_has_yet_to_define_are_caught_up(live):
    source = "import gate\ngate.reached.set()\ngate.opened.wait()\ndef late():\n    return 'v'\n"
    name = live.module(source, load=False)
    live.run(f"""
        import sys, types
        gate = sys.modules["gate"] = types.SimpleNamespace()
        gate.reached, gate.opened = threading.Event(), threading.Event()
        loading = threading.Thread(target=__import__, args=["{name}"])
        loading.start(), gate.reached.wait()
        m = sys.modules["{name}"]
        apply("a", appending("A"))
        gate.opened.set(), loading.join()
    """)
    wait_for(lambda: live("m.late()") == "vA")


def test_a_scan_holds_no_object_that_another_thread_is_building_or_has_dropped(live):
    live.run("""
        failures, done = [], threading.Event()
        def build():
            while not done.is_set():
                try:
                    tuple(n for n in range(50_000))
                except SystemError as error:
                    failures.append(repr(error))
        gc.disable()
        builder, dropped = threading.Thread(target=build), threading.Event()
        builder.start()
        for _ in range(10):
            heap.live_functions()
        done.set(), builder.join()
        dropped = weakref.ref(dropped)
        gc.enable()
    """)
    assert live("[failures, dropped() is None]") == [[], True]


def test_frozen_functions_are_found(live):
    live.module(SOURCE + "    routes = {'/': [made[0]]}\n    del made\n")
    live.run("gc.freeze(); apply('a', appending('A')); gc.unfreeze()")
    assert live("m.routes['/'][0]()") == "vA"


@pytest.mark.slow
def test_a_large_file_is_rewritten_in_parts_as_it_would_be_whole(live):
    method = (
        "    def m{0}(self) -> Missing:\n        return 'v', self.__own, super().__sizeof__() > 0\n"
    )
    function = "@(lambda f: f)\ndef f{0}():\n    return 'v', os.getpid() > 0\n"
    live.module(
        "from __future__ import annotations\n"
        + "def same():\n    return lambda: os.getpid()\n"
        + "TEXT = '''\n{}'''\n".format("def looks_like_one():\n" * 1500)
        + "class Long:\n    __own = 1\n"
        + "".join(map(method.format, range(400)))
        + "".join(map(function.format, range(800)))
        + "if True:\n    import os\n"
    )
    live.run("""
        sizes, mark = [], appending("A")
        @rewriter.in_parts
        def measuring(tree):
            sizes.append(sum(isinstance(node, ast.FunctionDef) for node in ast.walk(tree)))
            mark(tree)
    """)
    assert live("apply('a', measuring)") == 1200
    assert live("[sum(sizes), max(sizes) <= 160]") == [1201, True]
    assert live("[m.Long().m399(), m.f799()]") == [["vA", 1, True], ["vA", True]]
    assert live("running(m.f799).co_firstlineno == m.f799.__code__.co_firstlineno")
    live("rewriter.remove_layer('a')")
    assert live("[m.Long().m0()[0], m.f0()[0]]") == ["v", "v"]


@pytest.mark.slow
def test_a_large_heap_is_never_listed_and_its_functions_are_found(tmp_path):
    with puppet(tmp_path) as live:
        live.run(TOOLS + "    gc.disable()")
        live.module(
            SOURCE
            + "    rows = [[n] for n in range(50_000)]\n"
            + "    tables = [[[n] for n in range(300)] for _ in range(500)]\n"
            + "    class App:\n        routes = {'/': [{'view': made[0]}]}\n    del made\n"
        )
        live.run("""
            import socketserver
            server = socketserver.TCPServer(("127.0.0.1", 0), m.outer()[1])
            serving = threading.Event()
            server.service_actions = serving.set
            heap.sys.modules["_thread"].start_new_thread(server.serve_forever, (0.01,))
            serving.wait()
            server = weakref.ref(server)
            gc.get_objects = gc.get_referrers = None
            heap.sys.getallocatedblocks = lambda: 10**8
        """)
        assert live("apply('a', appending('A'))") == 3
        assert live("server().RequestHandlerClass()") == "vaA"
        assert live("m.App.routes['/'][0]['view']()") == "vA"
