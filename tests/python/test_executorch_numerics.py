"""Our programs on data that the kernels of ExecuTorch and its delegates get wrong by themselves."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from executorch.runtime import Runtime
from harness import Case, arrays, assert_match, case, export, kernels_in, run, taper
from torch.export import Dim

LONG = 100_003


def compiled(source, backend="portable"):
    """Writes m.pt2 and m.pte, and returns the compiler's report."""
    export(source.module, source.calls[0], "m.pt2", dynamic_shapes=source.dynamic_shapes)
    return json.loads(
        taper("compile", "m.pt2", "-o", "m.pte", "--backend", backend, "--json").stdout
    )


def on_executorch(calls):
    method = Runtime.get().load_program("m.pte").load_method("forward")
    return [arrays(method.execute(list(call))) for call in calls]


def kernels(file, calls):
    """Those that run it here."""
    report = run(file, calls[:1], Path(), "--device", "cpu", "--profile")[1]
    return kernels_in(report["profile"])


def assert_accurate(results, source):
    """Against float64, relative to each output's largest element."""
    for outputs, call in zip(results, source.calls, strict=True):
        exact = source.module(*(x.double() for x in call))
        for got, (name, wanted) in zip(outputs, exact.items(), strict=True):
            scale = max(wanted.abs().max().item(), 1e-4)
            np.testing.assert_allclose(got, wanted, rtol=0, atol=3e-5 * scale, err_msg=name)


def flat(*shape):
    return torch.full(shape, 200.7)


def peaked(length):
    """Logits whose other probabilities are each too small to change a running sum."""
    return torch.full((2, length), -16.7).index_fill(1, torch.tensor([0]), 0)


def along_one_axis(x, logits):
    columns = x.T.contiguous()
    return {
        "sum": x.sum(1),
        "mean of columns": columns.mean(0),
        "mean of all": x.mean(),
        "std": x.std(1),
        "length": x.norm(dim=1),
        "cumsum": x.cumsum(1),
        "dot": x[0].dot(x[1]),
        "matmul": x @ columns,
        "rms norm": x * torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-6),
        "softmax": logits.softmax(1),
        "softmax of columns": logits.T.softmax(0),
        "log softmax": logits.log_softmax(1).exp(),
        "logsumexp": logits.logsumexp(1).exp(),
    }


def of_images(image, depth):
    return {
        "mean": image.mean((2, 3), keepdim=True),
        "sum of channels": image.sum((0, 2, 3)),
        "pool": F.avg_pool2d(image, 200, 100),
        "variance": depth.var((2, 3)),
        "flat instance norm": F.instance_norm(image),
        "instance norm": F.instance_norm(depth),
        "flat group norm": F.group_norm(image, 1),
    }


def image_call(height, width):
    return flat(1, 2, height, width), 3000 + 3 * torch.randn(1, 1, height, width)


def long_rows():
    return case(along_one_axis, flat(2, LONG), peaked(LONG))


def rows_of_any_length():
    length = {1: Dim("length", min=8, max=2 * LONG)}
    calls = [(flat(2, n), peaked(n)) for n in (LONG, 9, 2048)]
    return Case(case(along_one_axis).module, calls, dynamic_shapes={"inputs": (length, length)})


def large_images():
    return case(of_images, *image_call(400, 501))


def images_of_any_size():
    sizes = {2: Dim("height", min=300, max=500), 3: Dim("width", min=300, max=2000)}
    calls = [image_call(400, 501), image_call(301, 1500)]
    return Case(case(of_images).module, calls, dynamic_shapes={"inputs": (sizes, sizes)})


def a_long_filter():
    return case(lambda x, w: {"convolution": F.conv1d(x, w)}, flat(1, 2, 40001), flat(3, 2, 40000))


def adaptive_pools():
    def f(row, image):
        pools = {size: F.adaptive_avg_pool2d(image, size) for size in [(2, 3), (2, 31)]}
        return {"of a row": F.adaptive_avg_pool1d(row, 3), **pools}

    calls = [(flat(2, n) + torch.arange(n) // 1000, flat(1, 1, 20001, 31)) for n in (LONG, 10)]
    sizes = ({1: Dim("length", min=8, max=LONG)}, None)
    return Case(case(f).module, calls, dynamic_shapes={"inputs": sizes})


LONG_SUMS = [long_rows, rows_of_any_length, large_images, images_of_any_size, a_long_filter]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("make", [*LONG_SUMS, adaptive_pools])
@pytest.mark.parametrize("backend", ["portable", "xnnpack", "openvino"])
def test_long_sums_are_accurate(make, backend):
    source = make()
    compiled(source, backend)
    assert_accurate(on_executorch(source.calls), source)


@pytest.mark.parametrize("make", LONG_SUMS)
@pytest.mark.parametrize("backend", ["portable", "xnnpack", "vulkan"])
def test_long_sums_end_in_the_kernels_of_their_source(make, backend):
    source = make()
    compiled(source, backend)
    assert kernels("m.pte", source.calls) == kernels("m.pt2", source.calls)


def test_openvino_sums_any_length_itself():
    def f(x, logits):
        sums = along_one_axis(x, logits)
        return {name: value for name, value in sums.items() if name != "cumsum"}

    calls = [(flat(2, n), peaked(n)) for n in (LONG, 9)]
    length = {1: Dim("length", min=8)}
    source = Case(case(f).module, calls, dynamic_shapes={"inputs": (length, length)})
    export(source.module, calls[0], "m.pt2", dynamic_shapes=source.dynamic_shapes)
    results, report = run("m.pt2", calls, Path(), "--device", "openvino")
    assert set(report["nodes"]) == {"openvino"}
    assert_accurate(results, source)


@pytest.mark.parametrize("backend", ["portable", "openvino"])
def test_short_flat_rows_are_normalized_to_zero(backend):
    source = case(lambda x: F.layer_norm(x, x.shape[-1:], eps=1e-12), flat(3, 200))
    compiled(source, backend)
    assert not on_executorch(source.calls)[0][0].any()


def test_short_sums_stay_in_float32():
    source = case(lambda x: (x.sum(1), x.cumsum(1), x.softmax(1), x @ x.T), flat(2, 1024))
    compiled(source)
    operators = taper("ops", "m.pte").stdout
    assert "float32" in operators
    assert "float64" not in operators


def test_a_sum_that_the_model_widens_stays_wide():
    x = torch.ones(5000).index_put((torch.tensor([0, -1]),), torch.tensor([1e12, -1e12]))
    source = case(lambda x: (x.double().sum().float(), x.sum(dtype=torch.float64)), x)
    compiled(source)
    assert run("m.pte", source.calls, Path())[0] == [[4998, 4998]]


# Edge cases


def max_pools_of_nan():
    def f(x):
        pools = F.max_pool2d(x, 3, 2, 1, ceil_mode=True), F.max_pool1d(x[0], 2, dilation=2)
        return *pools, *F.max_pool2d(x, 3, return_indices=True), F.max_pool3d(x, 2)

    x = torch.randn(1, 4, 9, 8)
    return case(f, x.masked_fill(x > 1.2, math.nan).masked_fill(x < 0.5, -math.inf))


def pairs(values, others, dtype):
    return torch.cartesian_prod(torch.tensor(values), torch.tensor(others)).to(dtype).T.contiguous()


def powers_of_integers():
    bases, exponents = [-7, -2, -1, 0, 1, 2, 3, 1001], [-3, -2, 0, 1, 5, 39, 64, 127]
    operands = [x for dtype in (torch.int64, torch.int8) for x in pairs(bases, exponents, dtype)]
    return case(lambda a, b, c, d: (a**b, 3**b, c**d), *operands)


def shifts_by_any_amount():
    def f(*operands):
        return [(x << n, x >> n) for x, n in zip(operands[::2], operands[1::2], strict=True)]

    values, amounts = [-100, -1, 1, 77], [-1, 0, 3, 8, 31, 32, 63, 64, 65]
    dtypes = torch.int64, torch.int32, torch.uint8
    return case(f, *(x for dtype in dtypes for x in pairs(values, amounts, dtype)))


def assert_exact(results, source):
    for outputs, call in zip(results, source.calls, strict=True):
        for got, wanted in zip(outputs, arrays(source.module(*call)), strict=True):
            np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("make", [max_pools_of_nan, powers_of_integers, shifts_by_any_amount])
@pytest.mark.parametrize("backend", ["portable", "openvino"])
def test_edge_cases_are_exact(make, backend):
    source = make()
    compiled(source, backend)
    assert_exact(on_executorch(source.calls), source)
    assert_exact(run("m.pte", source.calls, Path())[0], source)


def max_pools_of_any_size():
    module = case(lambda x: F.max_pool2d(x, 3, 2, return_indices=True)).module
    sizes = ({2: Dim("height", min=5, max=50), 3: Dim("width", min=5, max=50)},)
    return Case(module, [(torch.randn(1, 2, 9, 8),)], dynamic_shapes={"inputs": sizes})


@pytest.mark.parametrize("make", [max_pools_of_any_size, powers_of_integers, shifts_by_any_amount])
def test_edge_cases_end_in_the_kernels_of_their_source(make):
    source = make()
    compiled(source)
    assert kernels("m.pte", source.calls) == kernels("m.pt2", source.calls)


def test_a_constant_power_of_integers_is_exact():
    source = case(lambda x: x**5, torch.tensor([-2001, 0, 6001, 2**40 + 1]))
    compiled(source)
    assert_exact(on_executorch(source.calls), source)


# Sizes


def refuses(method, *inputs):
    try:
        method.execute(list(inputs))
    except RuntimeError:
        return True
    return False


def test_each_dimension_of_an_input_is_checked():
    n = Dim("n", min=3, max=6)
    sizes = {"inputs": ({0: 2 * n + 1}, {0: n, 1: Dim("m", min=3, max=8)})}
    calls = [(torch.ones(7, 2), torch.ones(3, 4))]
    source = Case(case(lambda x, y: x.sum() + y.sum()).module, calls, dynamic_shapes=sizes)
    compiled(source)
    for x, y, is_refused in [
        ((13, 2), (6, 8), False),
        ((7, 2), (3, 3), False),
        ((5, 2), (2, 4), True),  # Below the range.
        ((7, 2), (3, 2), True),
        ((7, 2), (3, 9), True),  # Above it, with few enough elements.
        ((8, 2), (3, 4), True),  # Not odd.
        ((9, 2), (3, 4), True),  # They disagree.
        ((7, 1), (3, 4), True),  # A fixed size.
    ]:
        method = Runtime.get().load_program("m.pte").load_method("forward")
        assert refuses(method, torch.ones(x), torch.ones(y)) == is_refused, (x, y)
    assert kernels("m.pte", calls) == kernels("m.pt2", calls)


def test_the_range_of_a_data_dependent_size_is_checked():
    def f(n):
        length = n.item()
        torch._check(length >= 3)
        torch._check(length <= 6)
        return torch.ones(length, 2)[:2].sum() + length

    compiled(case(f, torch.tensor(4)))
    for n in range(1, 9):
        method = Runtime.get().load_program("m.pte").load_method("forward")
        assert refuses(method, torch.tensor(n)) == (not 3 <= n <= 6)


def test_an_input_may_be_empty():
    def f(x, index):
        heads = x[None, None]
        mixed = F.scaled_dot_product_attention(heads, heads, heads)
        return x.amax(1), (x > 0).any(1), x.log_softmax(0), x.T.index_select(1, index), mixed

    calls = [(torch.randn(n, 4), torch.arange(n).flip(0)) for n in (3, 0, 5)]
    rows = {0: Dim("rows", max=8)}
    source = Case(case(f).module, calls, dynamic_shapes={"inputs": (rows, rows)})
    compiled(source)
    assert_match(on_executorch(calls), [arrays(f(*call)) for call in calls])
    assert kernels("m.pte", calls) == kernels("m.pt2", calls)


@pytest.mark.parametrize("backend", ["portable", "xnnpack", "vulkan"])
@pytest.mark.parametrize("is_causal", [False, True])
def test_attention_over_a_long_context_stays_in_float32_and_in_its_delegate(backend, is_causal):
    source = case(lambda q, k: F.scaled_dot_product_attention(q, k, k, is_causal=is_causal))
    source.calls = [(torch.randn(1, 2, 4, 8), torch.randn(1, 2, 16, 8))]
    source.dynamic_shapes = {"inputs": (None, {2: Dim("keys", max=131072)})}
    assert "too long" not in str(compiled(source, backend)["left_outside"])
    assert "float64" not in taper("ops", "m.pte").stdout


def test_xnnpack_keeps_the_softmax_of_a_vocabulary():
    assert compiled(case(lambda x: x.softmax(1), flat(2, 50257)), "xnnpack")["left_outside"] == []
