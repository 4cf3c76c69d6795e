"""Outputs and dynamic sizes keep the names that the user gave them."""

import collections
import json
import struct
from pathlib import Path

import pytest
import taper as package
import torch
from executorch import exir
from harness import Lambda, export, failure, taper
from torch.export import Dim

MODULE = Lambda(lambda _, x, y: torch.cat([x, y]))
INPUTS = (torch.ones(4), torch.ones(7))

Range = collections.namedtuple("Range", "low high")
torch.utils._pytree._register_namedtuple(Range, serialized_type_name="tests.Range")


def compile_with(x, y, **options):
    shapes = (({0: x}, {0: y}),)
    return package.compile(MODULE, INPUTS, dynamic_shapes=shapes, output="m.pte", **options)


def sizes_that_vary():
    message = failure("compile", "m.pte", "-o", "other.pte", "--max", "nothing=1")
    names = message.split("these are dynamic: ")[1].strip().split(", ")
    return [name for name in names if "." not in name]


def test_names_reach_the_file_its_errors_and_max():
    compile_with(Dim("batch", max=8), Dim("länge", max=16))
    assert sizes_that_vary() == ["batch", "länge"]
    (method,) = json.loads(taper("inspect", "m.pte", "--json").stdout)["methods"]
    assert [(each["name"], each["max"]) for each in method["symbols"]] == [
        ("batch", 8),
        ("länge", 16),
    ]
    assert method["nodes"][-1]["results"] == ["float32[batch + länge]"]
    taper("compile", "m.pte", "-o", "small.pte", "--max", "batch=5")
    model = package.load("small.pte")
    assert len(model(torch.ones(5), torch.ones(16))) == 21
    with pytest.raises(package.InvalidArgumentError, match="batch"):
        model(torch.ones(6), torch.ones(16))


def test_a_derived_size_is_named_after_its_root():
    n, half = Dim("n", max=8), Dim("half", max=8)
    compile_with(n, n + 3)
    assert sizes_that_vary() == ["n"]
    compile_with(n, 2 * half + 1, max_sizes={"half": 5})
    assert sizes_that_vary() == ["half", "n"]
    assert len(package.load("m.pte")(torch.ones(2), torch.ones(11))) == 13


def test_pytorch_symbols_still_work_and_are_never_shadowed():
    shapes = (({0: Dim("batch")}, {0: Dim("u0", max=9)}),)
    program = torch.export.export(MODULE, INPUTS, dynamic_shapes=shapes)
    first, second = map(str, program.range_constraints)
    with pytest.warns(UserWarning, match="--max batch=N allows more"):
        package.compile(program)
    package.compile(program, max_sizes={first: 20}, output="m.pte")
    assert len(package.load("m.pte")(torch.ones(20), torch.ones(9))) == 29
    assert sizes_that_vary() == ["batch", second]


def test_a_program_that_was_saved_and_loaded_has_only_symbols():
    n = Dim("n", max=8)
    export(MODULE, INPUTS, "m.pt2", dynamic_shapes=(({0: n}, {0: n + 3}),))
    program = torch.export.load("m.pt2")
    package.compile(program, output="m.pte")
    assert sizes_that_vary() == [str(next(iter(program.range_constraints)))]


@pytest.mark.parametrize("source", ["m.pt2", "theirs.pte"])
def test_the_names_of_outputs_are_stored(source):
    def forward(_, x, y):
        return {"heads": [None, x.add_(1) * 2], "range": Range(y.min(), y.max())}

    export(Lambda(forward), INPUTS, "m.pt2")
    lowered = exir.to_edge(torch.export.load("m.pt2")).to_executorch()
    Path("theirs.pte").write_bytes(lowered.buffer)
    taper("compile", source, "-o", "m.pte")
    taper("compile", "m.pte", "-o", "again.pte")
    stored = Path("again.pte").read_bytes()
    candidates = ["heads.0", "heads.1", "range.high", "range.1"]
    found = [name for name in candidates if struct.pack("<I", len(name)) + name.encode() in stored]
    assert found == ["heads.1", "range.high" if source == "m.pt2" else "range.1"]


def test_a_max_that_names_two_sizes_is_refused():
    class Repeat(torch.nn.Module):
        def forward(self, x, n):
            return x.repeat(n)

    shapes = ({0: Dim("n", max=16)}, Dim.DYNAMIC)
    with pytest.raises(package.InvalidArgumentError, match="--max n is ambiguous"):
        package.compile(Repeat(), (torch.ones(4), 3), dynamic_shapes=shapes, max_sizes={"n": 10})
