"""Random programs that use most of Python's control flow, for showing that we change none of it.

A program defines `main(n)`, and appends what it does to its list `effects`. It always ends. Its
syntax suits Python 3.9. `OUTCOME` is the source of a function that says how a call turned out.
"""

from textwrap import indent

from hypothesis import strategies as st

PRELUDE = '''\
effects = []
counter = 0

def note(label, value=None):
    effects.append([label, repr(value)])
    return value

class Loud:
    """Any look at it is an effect, and so is the moment that it is freed."""
    def __init__(self, label):
        self.label = label
    def __repr__(self):
        effects.append(["repr", self.label])
        return "Loud"
    def __eq__(self, other):
        effects.append(["eq", self.label])
        return False
    def __bool__(self):
        effects.append(["bool", self.label])
        return True
    def __del__(self):
        effects.append(["freed", self.label])
    def __enter__(self):
        return note("enter", self.label)
    def __exit__(self, kind, error, traceback):
        note("exit", kind)
        return self.label % 3 == 0
    def __await__(self):
        yield self.label

def drive(awaitable):
    while True:
        try:
            note("paused", awaitable.send(None))
        except StopIteration as stop:
            return stop.value
'''

OUTCOME = """
def outcome(module, n):
    import traceback
    module.effects.clear()
    module.counter = 0
    try:
        ending = ["returned", repr(module.main(n))]
    except Exception as error:
        frames = traceback.walk_tb(error.__traceback__.tb_next)
        where = [[frame.f_code.co_name, line] for frame, line in frames]
        ending = ["raised", repr(error), repr(error.__context__), where]
    return [ending, list(module.effects), module.counter]
"""

KINDS = ("plain", "generator", "coroutine", "async generator")
_CALLS = {
    "plain": ["{call}"],
    "generator": ["sum({call})", "next({call}, 0)", "len([*zip({call}, 'ab')])"],
    "coroutine": ["(drive({call}) or 0)"],
    "async generator": ["(drive({call}.__anext__()) or 0)"],
}


class _Writer:
    def __init__(self, random):
        self._random = random
        self._labels = 0
        self._functions = []

    def program(self):
        parts = [PRELUDE]
        for number in range(self._random.randint(1, 3)):
            kind = self._random.choice(KINDS)
            if self._random.random() < 0.3:
                method = self._function("method", "self, a, b=2", kind)
                parts.append(f"class C{number}:\n{indent(method, '    ')}")
                self._functions.append((f"C{number}().method", kind))
            else:
                parts.append(self._function(f"f{number}", "a, b=2", kind))
                self._functions.append((f"f{number}", kind))
        calls = "\n".join(f"c = note('got', {self._call(*f)})" for f in self._functions)
        parts.append(self._function("main", "a, b=2", "plain", calls))
        return "\n\n".join(parts) + "\n"

    def _label(self):
        self._labels += 1
        return self._labels

    def _function(self, name, parameters, kind, last=None):
        lines = ['"A docstring."'] if self._random.random() < 0.2 else []
        lines += ["c = 1", self._block(kind, 2, in_loop=False), *filter(None, [last])]
        if "generator" in kind:
            lines.append("yield c")
        if self._random.random() < 0.3:
            lines.append("global counter\ncounter += 1")
        if kind != "async generator" and (kind == "plain" or self._random.random() < 0.5):
            lines.append(f"return {self._value()}")
        head = "async def" if kind in KINDS[2:] else "def"
        return f"{head} {name}({parameters}):\n" + indent("\n".join(lines), "    ")

    def _call(self, name, kind):
        return self._random.choice(_CALLS[kind]).format(call=f"{name}({self._name()})")

    def _name(self):
        return self._random.choice("abc")

    def _value(self, depth=2):
        if depth == 0:
            return self._random.choice(["a", "b", "c", "0", "1", "3"])
        x, y, name = self._value(depth - 1), self._value(depth - 1), self._name()
        forms = [
            *(x, x, f"({x} + {y})", f"({x} - {y})", f"({x} // {y})", f"({x} < {y})"),
            *(f"({x} and {y})", f"({x} or {y})", f"({x} if {name} else {y})"),
            f"note({self._label()}, {x})",
            f"sum([i + {x} for i in range(2)])",
            f"sum({name} for {name} in ({x}, 1))",
            f"len({{{name} for {name} in ({x}, {y})}})",
            f"(lambda z: z + {x})((lambda: {y})())",
            f"[4, 5][{x}]",
        ]
        if self._functions:
            forms.append(self._call(*self._random.choice(self._functions)))
        return self._random.choice(forms)

    def _block(self, kind, depth, in_loop):
        count = self._random.randint(1, 3)
        return "\n".join(self._statement(kind, depth, in_loop) for _ in range(count))

    def _statement(self, kind, depth, in_loop):
        label, name, value = self._label(), self._name(), self._value()
        simple = [
            *(f"{name} = {value}", f"{name} += {value}", f"note({label}, {value})"),
            f"note(\n    {label},\n    {value},\n)",
            f"if (d := {value}): note({label}, d)",
            f"loud = Loud({label})\nnote('holding')\ndel loud\nnote('dropped')",
            f"seen = locals()\nv{label} = 1\nnote({label}, sorted(seen))\nseen = None",
            f"note({label}, sorted(locals()))",
            f"if {name} > 2:\n    raise KeyError({value})",
            f"if {name} > 1:\n    return" + ("" if kind == "async generator" else f" {value}"),
            f"assert {value}, {label}",
            *([f"if {name}:\n    break", f"if {name}:\n    continue"] * 2 if in_loop else []),
            *([f"yield {value}"] * 3 if "generator" in kind else []),
            *([f"yield from ({value}, 1)"] if kind == "generator" else []),
            *([f"await Loud({label})"] * 3 if kind == "coroutine" else []),
        ]
        if depth == 0 or self._random.random() < 0.4:
            return self._random.choice(simple)

        def block(in_loop=in_loop, kind=kind):
            return indent(self._block(kind, depth - 1, in_loop), "    ")

        error = self._random.choice(["KeyError", "ArithmeticError", "Exception"])
        compound = [
            lambda: f"if {value}:\n{block()}\nelif {name}:\n{block()}\nelse:\n{block()}",
            lambda: f"for {name} in range(3):\n{block(True)}\nelse:\n{block()}",
            lambda: f"w{label} = 2\nwhile w{label}:\n    w{label} -= 1\n{block(True)}",
            lambda: f"try:\n{block()}\nexcept {error} as e:\n    note({label}, e)\n{block()}",
            lambda: f"try:\n{block()}\nexcept {error}:\n{block()}\n    raise",
            # Leaving a `finally` early is on its way out of the language.
            lambda: f"try:\n{block()}\nfinally:\n    note({label}, {value})",
            lambda: f"with Loud({label}) as d:\n{block()}",
            lambda: (
                f"def inner{label}(a, b=2):\n    nonlocal c\n{block(False, 'plain')}\n"
                f"    return c\n{name} = inner{label}({value})"
            ),
        ]
        return self._random.choice(compound)()


def write_program(random):
    """The source of one program, the same for the same state of `random`."""
    return _Writer(random).program()


def programs():
    return st.randoms(use_true_random=True).map(write_program)
