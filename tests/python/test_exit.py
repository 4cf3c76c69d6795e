"""A process that has used the package ends without a word, whatever is still alive."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import taper
import torch
from checkpoints import make_tokenizer
from harness import Lambda

pytestmark = pytest.mark.xdist_group("exit")

LIBRARY = torch.library.Library("leaving", "FRAGMENT")
LIBRARY.define("same(Tensor x) -> Tensor")
LIBRARY.define("same.out(Tensor x, *, Tensor(a!) out) -> Tensor(a!)")
LIBRARY.impl("same", torch.clone, "CompositeExplicitAutograd")

START = """
import gc, os, sys, threading, time
import numpy as np, taper

x = np.ones((64, 64), np.float32)

def custom(kernel):
    return taper.load("custom.pte", operators={"leaving::same": kernel})

def answer():
    pieces = taper.load("language.pte").generate("a", tokenizer="tokenizer", ignore_eos=True)
    next(pieces)
    return pieces

def refusal():
    try:
        taper.load("plain.pte")(x[1:])
    except taper.Error as error:
        return error

def forever(work):
    work()
    def loop():
        while True:
            work()
    threading.Thread(target=loop, daemon=True).start()

class Lingering:
    '''Lets the daemon threads run on while Python ends.'''
    def __del__(self, sleep=time.sleep):
        sleep(0.05)
sys.modules["lingering"] = Lingering()
"""
SCRIPTS = {
    "globals, cycles and tracebacks": """
model = taper.load("plain.pte")
model.itself, result, compiled, pieces = model, model(x), taper.compile("plain.pte"), answer()
np.kept = [model.forward, model.profile(x), taper.load(bytes(compiled)), answer()]
sys.last_value = refusal()
looped = custom(lambda x: looped and x)
looped(x)
""",
    "an exit handler": """
import atexit
atexit.register(lambda: taper.load(compiled)(x))
compiled = taper.compile("plain.pte")
""",
    "an idle daemon thread": """
def hold(*things):
    threading.Event().wait()
things = taper.load("plain.pte"), answer(), taper.compile("plain.pte")
threading.Thread(target=hold, args=things, daemon=True).start()
""",
    "busy daemon threads": """
model = taper.load("plain.pte")
for work in (lambda: model(x)), refusal, answer, lambda: taper.compile("plain.pte"), model.inspect:
    forever(work)
""",
    "daemon threads in custom operators": """
for model in custom(lambda x: x), custom(lambda x: time.sleep(0.01) or x):
    forever(lambda model=model: model(x))
""",
    "a forked child": """
model, compiled = taper.load("plain.pte"), taper.compile("plain.pte")
import warnings; warnings.filterwarnings("ignore", ".*multi-threaded")
if os.fork():
    assert os.wait()[1] == 0
model(x)
""",
    # With nanobind's report off, this is what finds a leak.
    "what is dropped is freed": """
def count():
    gc.collect()
    kinds = [each for each in vars(taper._native).values() if isinstance(each, type)]
    return [sys.getrefcount(kind) for kind in kinds]  # Each instance refers to its class.
def use():
    def kernel(x):
        raise KeyError(looped)
    looped, pieces, error = custom(kernel), answer(), refusal()
    try:
        looped(x)
    except KeyError as raised:
        error.cause = raised
    return count()
before = count()
assert use() != before
assert count() == before
""",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, x = tmp_path_factory.mktemp("exit"), torch.ones(64, 64)
    taper.compile(torch.nn.Linear(64, 64), x).save(folder / "plain.pte")
    with pytest.warns(UserWarning, match="needs a kernel"):
        taper.compile(Lambda(lambda _, x: torch.ops.leaving.same(x)), x).save(folder / "custom.pte")
    tokenizer = make_tokenizer()
    tokenizer.save_pretrained(folder / "tokenizer")
    table = torch.nn.Embedding(len(tokenizer), len(tokenizer))
    table.weight.data[:, tokenizer.convert_tokens_to_ids("a")] = 100
    model = Lambda(lambda self, tokens: self.table(tokens)[:, -1], table=table)
    shapes = (({1: torch.export.Dim("length", max=16)},),)
    taper.compile(model, torch.tensor([[1, 2]]), dynamic_shapes=shapes).save(
        folder / "language.pte"
    )
    return folder


def ending(script, folder):
    command = [sys.executable, "-W", "error::ResourceWarning", "-X", "faulthandler", "-c", script]
    options = {"cwd": folder, "env": os.environ | {"TMPDIR": str(Path.cwd())}, "timeout": 120}
    done = subprocess.run(command, capture_output=True, text=True, **options)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize("name", SCRIPTS)
def test_nothing_is_printed(folder, name):
    assert ending(START + SCRIPTS[name], folder) == (0, "")
    assert "busy" in name or list(Path().iterdir()) == []  # A thread may be making a folder.


def test_torch_compile_needs_no_import_and_prints_nothing(folder):
    script = """
import sys, torch
layer, x = torch.nn.Linear(2, 2), torch.ones(2)
fast = torch.compile(layer, backend="taper")
result = fast(x)
assert torch.allclose(result, layer(x))
model = sys.modules["taper"].load(sys.modules["taper"].compile(layer, x))
"""
    assert ending(script, folder) == (0, "")


def test_a_lone_surrogate_is_named(folder):
    model = taper.load(folder / "language.pte")
    for prompt, options in [
        ("a\udcff", {"raw": True}),
        ([{"role": "user", "content": "a\udcff"}], {}),
        ("a", {"stop": ["\udcff"]}),
    ]:
        with pytest.raises(taper.InvalidArgumentError, match=r"lone surrogate U\+DCFF") as caught:
            model.generate(prompt, tokenizer=folder / "tokenizer", **options)
    names = {"text": "a\udcff"}
    exec(caught.value.help.splitlines()[-1].strip(), names)
    assert next(model.generate(names["text"], tokenizer=folder / "tokenizer", raw=True)) == "a"
