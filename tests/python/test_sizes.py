"""The limits on dynamic sizes: how they are set, and how they are enforced."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from executorch.runtime import Runtime
from harness import Lambda, arrays, assert_match, export, failure, pytorch_results, run, taper
from torch.export import Dim


class Pair(torch.nn.Module):
    def forward(self, x, y):
        return x[1::2] + y


class Fold(torch.nn.Module):
    def forward(self, rows):
        return rows.reshape(-1, 6).sum(1) if rows.shape[0] > 3 else rows


def call(model, *arrays, status=0):
    np.savez("call.npz", *arrays)
    if status:
        return failure("run", model, "-i", "call.npz")
    taper("run", model, "-i", "call.npz", "-o", "out")
    return list(np.load("out/call.npz").values())


def ones(*shape):
    return np.ones(shape, np.float32)


def test_ranges_and_equalities_are_enforced_by_name():
    n = Dim("n", min=3, max=6)
    export(
        Pair(), (torch.ones(8, 2), torch.ones(4, 2)), "m.pt2", dynamic_shapes=({0: 2 * n}, {0: n})
    )
    taper("compile", "m.pt2", "-o", "m.pte", "--strip")
    for model in ("m.pt2", "m.pte"):
        assert call(model, ones(12, 2), ones(6, 2))[0].shape == (6, 2)
        for rows in (4, 9, 14):
            message = call(model, ones(rows, 2), ones(rows // 2, 2), status=1)
            assert "input 0 ('x')" in message
            assert f"from 3 to 6: dimension 0 is {rows}" in message
        message = call(model, ones(8, 2), ones(5, 2), status=1)
        assert "input 1 ('y')" in message
        assert "dimension 0 must agree with dimension 0 of 'x'" in message
        assert "dimension 1 is fixed" in call(model, ones(8, 1), ones(4, 2), status=1)


def test_what_export_assumed_is_checked_here_and_on_executorch():
    export(Fold(), (torch.ones(4, 3),), "m.pt2", dynamic_shapes=({0: Dim.AUTO},))
    taper("compile", "m.pt2", "-o", "m.pte", "--max", "rows.0=10")
    for model in ("m.pt2", "m.pte"):
        assert call(model, ones(10, 3))[0].tolist() == [6] * 5
        assert "exported for inputs with" in call(model, ones(7, 3), status=1)
        assert "rows" in call(model, ones(2, 3), status=1)
    method = Runtime.get().load_program("m.pte").load_method("forward")
    assert method.execute([torch.ones(6, 3)])[0].tolist() == [6] * 3
    with pytest.raises(RuntimeError):
        method.execute([torch.ones(7, 3)])


def test_an_unbounded_size_takes_max_or_else_the_example():
    export(torch.nn.Linear(2, 3), (torch.ones(5, 2),), "m.pt2", dynamic_shapes=({0: Dim("n")},))
    assert call("m.pt2", ones(1000, 2))[0].shape == (1000, 3)

    done = taper("compile", "m.pt2", "-o", "m.pte", "--json")
    assert "warning: the size input.0 of 'forward' has no upper bound" in done.stderr
    assert "the example's 5" in json.loads(done.stdout)["warnings"][0]
    assert call("m.pte", ones(5, 2))[0].shape == (5, 3)
    assert "to 5: dimension 0 is 6" in call("m.pte", ones(6, 2), status=1)

    (symbol,) = torch.export.load("m.pt2").range_constraints
    for name in ("input.0", symbol):
        assert taper("compile", "m.pt2", "-o", "m.pte", "--max", f"{name}=50").stderr == ""
        assert call("m.pte", ones(50, 2))[0].shape == (50, 3)
        assert "to 50" in call("m.pte", ones(51, 2), status=1)


def test_wrong_bounds_are_refused():
    sizes = ({0: Dim("n", min=4, max=8)},)
    export(torch.nn.ReLU(), (torch.ones(5),), "m.pt2", dynamic_shapes=sizes)
    compile_with = ("compile", "m.pt2", "-o", "m.pte", "--max")
    assert "these are dynamic: input.0, s" in failure(*compile_with, "batch=8")
    assert "exported for: from 4 to 8" in failure(*compile_with, "input.0=9")
    assert "exported for: from 4 to 8" in failure(*compile_with, "input.0=3")
    for text in ("input.0", "input.0=", "input.0=-1", "input.0=8k", "input.0=" + "9" * 30):
        taper(*compile_with, text, status=2)


def test_a_size_from_data_is_bounded_by_the_example_or_by_max():
    export(Lambda(lambda _, n: torch.ones(n.item())), (torch.tensor(4),), "m.pt2")
    assert call("m.pt2", np.array(900))[0].shape == (900,)
    assert "u0" in call("m.pt2", np.array(-1), status=1)

    warning = taper("compile", "m.pt2", "-o", "m.pte").stderr
    assert "limited to the example's 4; --max u0=N" in warning
    assert "the size u0 is 5, but must be" in call("m.pte", np.array(5), status=1)
    taper("compile", "m.pt2", "-o", "m.pte", "--max", "u0=64")
    assert call("m.pte", np.array(64))[0].shape == (64,)


def test_a_check_on_data_fails_the_call():
    def f(_, x, n):
        torch._check(n.item() % 2 == 0)
        return x + n.item()

    export(Lambda(f), (torch.ones(2), torch.tensor(4)), "m.pt2")
    taper("compile", "m.pt2", "-o", "m.pte")
    for model in ("m.pt2", "m.pte"):
        assert call(model, ones(2), np.array(-6))[0].tolist() == [-5, -5]
        assert "assertion failed" in call(model, ones(2), np.array(3), status=1)


def test_inferred_sizes_keep_their_examples_and_may_be_one():
    class Positioned(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.table = torch.nn.Buffer(torch.arange(16.0))

        def forward(self, mode, **named):
            x = named["x"] + named["y"]
            return x + self.table[: x.shape[0]] + torch.tensor([x.shape[0], len(mode)]).sum()

    example = {"x": torch.ones(3), "y": torch.ones(3)}
    sizes = {"mode": None, "named": {name: {0: Dim.DYNAMIC} for name in example}}
    program = torch.export.export(Positioned(), ("ab",), example, dynamic_shapes=sizes)
    torch.export.save(program, "m.pt2")
    assert "[7, 8, 9]" in taper("run", "m.pt2").stdout
    assert call("m.pt2", ones(1), ones(1))[0].tolist() == [5]


def test_a_branch_takes_its_bound_from_the_inputs():
    module = Lambda(lambda _, x: torch.cond(x[0] > 0, lambda y: y.repeat(2), torch.neg, (x,)))
    export(module, (torch.ones(3),), "m.pt2", dynamic_shapes=(({0: Dim("n")},),))
    assert taper("compile", "m.pt2", "-o", "m.pte", "--max", "inputs_0.0=8").stderr == ""
    assert call("m.pte", ones(8))[0].shape == (16,)


def through(copy):
    """Writes to each side of a copy, and reads the other."""

    def f(_, x):
        x = x * 1
        y = copy(x)
        y.add_(1)
        first = x * 1
        x.mul_(3)
        return first, y * 1, x

    return f


ROW_MAJOR = torch.contiguous_format
COPIES = {
    "contiguous": lambda x: x.transpose(0, 1).contiguous(),
    "reshape": lambda x: x[:, :2].reshape(-1),
    "flatten": lambda x: x.transpose(0, 1).flatten(),
    "ravel": lambda x: x[:, 1].ravel(),
    "to": lambda x: x[None].to(memory_format=torch.channels_last),
    "channels last": lambda x: x[None].contiguous(memory_format=torch.channels_last),
    "twice": lambda x: x.transpose(0, 1).contiguous().transpose(0, 1).contiguous(),
    "never a view": lambda x: x[..., ::2].contiguous(),
}


@pytest.mark.parametrize("copy", COPIES.values(), ids=COPIES)
def test_a_copy_is_a_view_where_a_size_of_one_makes_it_so(copy):
    module = Lambda(through(copy))
    sizes = (({0: Dim("n", max=8), 2: Dim("m", min=3, max=8)},),)
    export(module, (torch.ones(4, 3, 5),), "m.pt2", dynamic_shapes=sizes)
    taper("compile", "m.pt2", "-o", "m.pte")
    calls = [(torch.randn(n, 3, 4),) for n in (1, 2, 1)]
    expected = [pytorch_results(module, inputs) for inputs in calls]
    for model in ("m.pt2", "m.pte"):
        assert_match(run(model, calls, Path())[0], expected)
    method = Runtime.get().load_program("m.pte").load_method("forward")
    assert_match([arrays(method.execute(inputs)) for inputs in calls], expected)


def test_a_step_that_scales_its_queries_in_place_leaves_its_keys_alone():
    def f(_, x):
        q, k = (x * 2).chunk(2, -1)
        return q.contiguous().mul_(0.5) @ k.t()

    export(Lambda(f), (torch.ones(4, 6),), "m.pt2", dynamic_shapes=(({0: Dim("n", max=8)},),))
    calls = [(torch.randn(n, 6),) for n in (3, 1)]
    expected = [pytorch_results(Lambda(f), inputs) for inputs in calls]
    assert_match(run("m.pt2", calls, Path())[0], expected)


@pytest.mark.parametrize("reads_original", [False, True])
def test_a_contiguous_that_export_dropped_is_not_guessed(reads_original):
    def f(_, x):
        x = x * 1
        y = x.transpose(1, 2).flatten(0, 1).contiguous().add_(1)
        return x if reads_original else y

    export(Lambda(f), (torch.ones(4, 3, 2),), "m.pt2", dynamic_shapes=(({0: Dim("n", max=8)},),))
    if reads_original:
        assert "clone() its result" in call("m.pt2", ones(1, 3, 2), status=1)
    else:
        assert [result.sum() for result in call("m.pt2", ones(1, 3, 2))] == [12]


def test_a_size_from_data_may_be_one_too():
    module = Lambda(through(lambda x: x.t().contiguous()))
    picked = Lambda(lambda m, x: m.write(x[:, x[0] > 0]), write=module)
    calls = [(torch.tensor([[1.0, last], [3, 4]]),) for last in (2, -2)]
    export(picked, calls[0], "m.pt2")
    expected = [pytorch_results(picked, inputs) for inputs in calls]
    assert_match(run("m.pt2", calls, Path())[0], expected)


def test_a_write_reaches_an_expanded_tensor_only_at_size_one():
    def f(_, x):
        row = x.sum(0, keepdim=True)
        return row.expand_as(x).contiguous().add_(x), row

    export(Lambda(f), (torch.ones(4, 3),), "m.pt2", dynamic_shapes=(({0: Dim("n", max=8)},),))
    calls = [(torch.randn(n, 3),) for n in (0, 1, 2)]
    expected = [pytorch_results(Lambda(f), inputs) for inputs in calls]
    assert_match(run("m.pt2", calls, Path())[0], expected)


@pytest.mark.parametrize(
    "f",
    [
        lambda _, x: x.t().contiguous().add_(1),
        lambda m, x: m.row.expand_as(x).contiguous().add_(x),
        lambda _, x: (
            (y := x * 1)[None, None].permute(0, 3, 1, 2).to(memory_format=ROW_MAJOR).add_(1)
            + 0 * y[0, 0]
        ),
    ],
    ids=["input", "weight", "memory format"],
)
def test_a_call_fails_where_a_write_at_size_one_cannot_be_followed(f):
    module = Lambda(f, row=torch.ones(1, 3))
    export(module, (torch.ones(4, 3),), "m.pt2", dynamic_shapes=(({0: Dim("n", max=8)},),))
    taper("compile", "m.pt2", "-o", "m.pte")
    for model in ("m.pt2", "m.pte"):
        assert [result.sum() for result in call(model, ones(2, 3))] == [12]
        assert "clone() its result" in call(model, ones(1, 3), status=1)
