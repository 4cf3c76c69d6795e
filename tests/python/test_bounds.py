"""The bounds that the compiler finds for sizes, and the arenas that follow from them."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from executorch.runtime import Runtime
from harness import Lambda, assert_match, export, failure, pytorch_results, run, taper
from torch import sym_int, sym_max, sym_min
from torch.export import Dim

HEIGHT, WIDTH = 2160, 3840


def export_sized(shape_for, example=(40, 60)):
    """A model that gives ones, in a shape that follows from the sides of a frame."""
    module = Lambda(lambda _, frame: torch.ones(shape_for(*frame.shape), dtype=torch.uint8))
    sizes = (({0: Dim.DYNAMIC(max=HEIGHT), 1: Dim.DYNAMIC(max=WIDTH)},),)
    export(module, (frame(*example),), "m.pt2", dynamic_shapes=sizes)


def frame(*sides):
    return torch.zeros(sides, dtype=torch.uint8)


def planned_shape():
    method = Runtime.get().load_program("m.pte").load_method("forward")
    return tuple(method.metadata.output_tensor_meta(0).sizes())


def scaled(h, w, scale):
    return sym_int(h * scale), sym_int(w * scale)


def rounded(h, w):
    longest = sym_max(h, w)
    return [(side * 640 + longest // 2) // longest for side in (h, w)]


def one_from_the_other(h, w):
    height = sym_int(h * (640 / sym_max(h, w)) + 0.5)
    return height, sym_min(height * w // h, 700)


def short_side_of_a_checked_frame(h, w):
    torch._check(w <= 3 * h)
    torch._check(h <= 2 * w)
    return h * 256 // sym_min(h, w), w * 256 // sym_min(h, w)


SCALINGS = {
    "integers": (lambda h, w: (h * 640 // sym_max(h, w), w * 640 // sym_max(h, w)), (640, 640)),
    "rounded": (rounded, (640, 640)),
    "a float": (lambda h, w: scaled(h, w, 640 / sym_max(h, w)), (640, 640)),
    "least ratio": (lambda h, w: scaled(h, w, sym_min(384 / h, 640 / w)), (384, 640)),
    "both limits": (
        lambda h, w: scaled(h, w, sym_min(800 / sym_min(h, w), 1333 / sym_max(h, w))),
        (1333, 1333),
    ),
    "an area": (lambda h, w: scaled(h, w, (1e6 / (h * w)) ** 0.5)[1:], (61967,)),
    "one from the other": (one_from_the_other, (640, 700)),
    "a branch": (lambda h, w: (h * 640 // w, 640) if h <= w else (640, w * 640 // h), (640, 640)),
    "a check": (short_side_of_a_checked_frame, (512, 768)),
}


@pytest.mark.parametrize(("shape_for", "largest"), SCALINGS.values(), ids=SCALINGS)
def test_scaled_sides_get_their_true_bounds(shape_for, largest):
    export_sized(shape_for)
    assert taper("compile", "m.pt2", "-o", "m.pte").stderr == ""
    assert planned_shape() == largest
    sides = [(40, 60), (HEIGHT, WIDTH), (3, 9), (777, 777)]
    results, _ = run("m.pte", [(frame(*each),) for each in sides], Path())
    assert [result.shape for (result,) in results] == [tuple(shape_for(*each)) for each in sides]


def test_a_check_that_gave_a_bound_still_fails_a_call():
    def shape_for(h, w):
        height = h * 64 // w
        torch._check(height <= 100)
        return height, 2

    export_sized(shape_for)
    taper("compile", "m.pt2", "-o", "m.pte")
    assert planned_shape() == (100, 2)
    assert run("m.pte", [(frame(100, 64),)], Path())[0][0][0].shape == (100, 2)
    np.save("tall.npy", frame(101, 64))
    assert "100" in failure("run", "m.pte", "-i", "tall.npy")
    with pytest.raises(RuntimeError):
        Runtime.get().load_program("m.pte").load_method("forward").execute([frame(101, 64)])


def test_a_check_narrows_a_size_that_has_a_bound_already():
    def f(_, x):
        found = x.nonzero()
        torch._check(found.shape[0] <= 5)
        return found

    export(Lambda(f), (torch.eye(3, 100),), "m.pt2")
    taper("compile", "m.pt2", "-o", "m.pte")
    assert planned_shape() == (5, 2)
    np.save("many.npy", torch.ones(3, 100))
    assert "5" in failure("run", "m.pte", "-i", "many.npy")


def test_a_check_bounds_the_result_of_a_branch():
    def stretch(x, counts):
        frames = x.repeat_interleave(counts)
        torch._check(frames.shape[0] <= 12)
        return frames

    module = Lambda(lambda _, x, n: torch.cond(n[0] > 0, stretch, lambda x, _: x * 2, (x, n)))
    calls = [(torch.randn(3), torch.tensor(n)) for n in [(2, 1, 2), (0, 9, 9), (4, 4, 4)]]
    export(module, calls[0], "m.pt2")
    assert taper("compile", "m.pt2", "-o", "m.pte").stderr == ""
    expected = [pytorch_results(module, inputs) for inputs in calls]
    for model in ("m.pt2", "m.pte"):
        assert_match(run(model, calls, Path())[0], expected)
    np.savez("long.npz", torch.ones(3), [4, 4, 5])
    assert "12" in failure("run", "m.pt2", "-i", "long.npz")


def compile_and_compare(function, calls, dynamic_shapes):
    module = Lambda(function)
    export(module, calls[0], "m.pt2", dynamic_shapes=(dynamic_shapes,))
    assert taper("compile", "m.pt2", "-o", "m.pte").stderr == ""
    expected = [pytorch_results(module, inputs) for inputs in calls]
    assert_match(run("m.pte", calls, Path())[0], expected)


def test_a_check_bounds_the_size_of_an_input():
    def f(_, x):
        torch._check(x.shape[1] <= 2 * x.shape[0])
        return x + 1

    calls = [(torch.ones(40, 60),), (torch.ones(100, 200),)]
    compile_and_compare(f, calls, ({0: Dim.DYNAMIC(max=100), 1: Dim.DYNAMIC},))
    assert planned_shape() == (100, 200)


def test_layers_of_experts_are_bounded_by_the_sum_of_their_rows():
    def f(_, x, counts):
        for layer in counts:
            rows = layer.tolist()
            for each in rows:
                torch._check(each >= 0)
            torch._check(sum(rows) == x.shape[0])
            x = torch.cat([part * (k + 1) for k, part in enumerate(x.split(rows))])
        return x

    lopsided = torch.eye(4, 8, dtype=torch.long) * 50
    calls = [(torch.randn(16, 2), torch.full((4, 8), 2)), (torch.randn(50, 2), lopsided)]
    compile_and_compare(f, calls, ({0: Dim("n", max=64)}, None))


def test_slices_of_slices_at_positions_from_data():
    def f(_, x, ends):
        first, last = ends.tolist()
        for _ in range(7):
            x = x[first:last]
        return x

    calls = [(torch.randn(40), torch.tensor(ends)) for ends in [(1, -1), (-30, 38), (2, 20)]]
    compile_and_compare(f, calls, ({0: Dim("n", max=64)}, None))


def test_a_comparison_with_nan_does_not_narrow_a_bound():
    def f(_, x):
        root = (torch.full((), x.shape[0]) - 5).sqrt()
        count = torch.where(root >= 0, root, 50).long().item()
        torch._check(count >= 0)
        return torch.ones(count)

    compile_and_compare(f, [(torch.ones(9),), (torch.ones(3),)], ({0: Dim("n", max=9)},))


def test_an_arena_that_no_device_has_is_refused():
    export_sized(lambda h, w: (h * 1024 // sym_min(h, w), w * 1024 // sym_min(h, w)))
    message = failure("compile", "m.pt2", "-o", "m.pte")
    assert "may reach uint8[2211840, 3932160], which is 7.9 TiB" in message
    assert "at harness.py" in message
    assert "--max inputs_0.0=N (now 2160)" in message
    assert "--max inputs_0.1=N (now 3840)" in message
    assert not Path("m.pte").exists()

    def compile_within(side):
        flags = [f"--max=inputs_0.{axis}={side}" for axis in (0, 1)]
        return json.loads(taper("compile", "m.pt2", "-o", "m.pte", "--json", *flags).stdout)

    assert "needs an arena of 39.1 GiB" in compile_within(200)["warnings"][0]
    assert compile_within(60)["warnings"] == []


def test_an_arena_past_any_integer_is_refused_in_the_same_way():
    export_sized(lambda h, w: (h * w,) * 3, example=(2, 3))
    assert "--max inputs_0.0=N" in failure("compile", "m.pt2", "-o", "m.pte")


GUARDS = {
    "log2": lambda n: math.ceil(torch._sym_log2(n * 2**24)) == 29,
    "round": lambda n: round(n / 8) == 2,
    "digits": lambda n: round(n / 40, 2) == 0.42,
    "tens": lambda n: round(n * 2.5, -1) == 40,
    "bits": lambda n: (n & 12) | 1 == 1,
    "cosine": lambda n: torch._sym_cos(n) < 0,
}


@pytest.mark.parametrize("holds", GUARDS.values(), ids=GUARDS)
def test_a_guard_takes_the_sizes_that_python_does(holds):
    module = Lambda(lambda _, x: x + 1 if holds(x.shape[0]) else x)
    example = next(n for n in range(14, 35) if holds(n))
    export(module, (torch.ones(example),), "m.pt2", dynamic_shapes=(({0: Dim.AUTO},),))
    for n in range(13, 35):
        np.save("x.npy", torch.ones(n))
        taper("run", "m.pt2", "-i", "x.npy", status=0 if holds(n) else 1)
