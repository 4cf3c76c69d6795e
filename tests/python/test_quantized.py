"""Quantized models from each source, in each kind of file, here and on ExecuTorch's runtime."""

import copy
import json

import executorch.kernels.quantized  # noqa: F401
import numpy as np
import pytest
from executorch import exir
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.runtime import Runtime
from exported import each
from harness import arrays, run, save_calls, taper
from quantized_cases import CASES, LOWERED_BY_EXECUTORCH, half_precision, int4_groups


def assert_within(results, expected, tolerance):
    for got_call, wanted_call in zip(results, expected, strict=True):
        for got, wanted in zip(got_call, wanted_call, strict=True):
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
            np.testing.assert_allclose(got, wanted, 0, tolerance * np.abs(wanted).max())


def on_executorch(program, calls):
    method = Runtime.get().load_program(program).load_method("forward")
    return [arrays(method.execute(call)) for call in calls]


def check(model, file, *flags, tolerance=0):
    results, report = run(file, model.case.calls, model.folder, *flags)
    assert_within(results, model.expected, max(tolerance, model.case.tolerance))
    return report


def check_kernels(model, file, tolerance=0):
    """Every matmul stays quantized, and nothing is left to the reference engine."""
    report = check(model, file, "--profile", tolerance=tolerance)
    assert set(report["nodes"]) == {"cpu"}
    # A layer's last kernel is its matmul, unless a cast narrows the result.
    layers = [row["kernel"].split(" + ") for row in report["profile"] if row["flops"] > 0]
    matmuls = [names[-2 if names[-1].startswith("cast") else -1] for names in layers]
    assert bool(matmuls) == bool(model.case.kernels)
    assert [name for name in matmuls if not name.startswith(model.case.kernels)] == []


@each(CASES)
def test_each_engine_runs_the_archive(exported, make):
    model = exported(make)
    check_kernels(model, model.source)
    for device in ["reference", "vulkan"]:
        assert set(check(model, model.source, "--device", device)["nodes"]) == {device}
    check(model, model.source, "--device", "openvino")


@each(CASES)
def test_the_functional_dialect_gives_the_same(exported, make):
    model = exported(make)
    check_kernels(model, model.functional)


@each(CASES)
def test_our_portable_program_runs_here_and_on_executorch(exported, make):
    model = exported(make)
    check_kernels(model, model.ours)
    assert_within(on_executorch(model.ours, model.case.calls), model.expected, model.case.tolerance)


@each(CASES)
def test_our_xnnpack_program_runs_here_and_on_executorch(exported, make):
    model = exported(make)
    program, tolerance = model.folder / "xnnpack.pte", model.case.xnnpack_tolerance
    done = taper("compile", model.source, "-o", program, "--backend", "xnnpack")
    assert ("warning" in done.stderr) == (tolerance > 0 or not model.case.has_xnnpack_type)
    check_kernels(model, program, tolerance)
    tolerance = max(tolerance, model.case.tolerance)
    assert_within(on_executorch(program, model.case.calls), model.expected, tolerance)


@each(LOWERED_BY_EXECUTORCH)
def test_we_run_the_xnnpack_program_of_executorch(exported, make):
    model = exported(make)
    edge = exir.to_edge_transform_and_lower(
        model.program,
        partitioner=[XnnpackPartitioner()],
        compile_config=exir.EdgeCompileConfig(_check_ir_validity=False),
    )
    fused = exir.ExecutorchBackendConfig(do_quant_fusion_and_const_prop=True)
    file = model.folder / "executorch.pte"
    file.write_bytes(edge.to_executorch(fused).buffer)
    # ExecuTorch's compiler rounds more scales than ours, so its runtime says what the file means.
    as_lowered = copy.copy(model)
    as_lowered.expected = on_executorch(file, model.case.calls)
    check_kernels(as_lowered, file)


@each(CASES)
def test_check_raises_no_false_alarm(exported, make):
    model = exported(make)
    calls = save_calls(model.case.calls, model.folder)
    taper("check", model.ours, "--against", model.source, "-i", *calls)


@each([int4_groups])
def test_a_portable_program_keeps_four_bits_to_a_weight(exported, make):
    model = exported(make)
    report = json.loads(taper("compile", model.source, "-o", "m.pte", "--json").stdout)
    nibbles, scales, rows, bias = 24 * 64 // 2, 24 * 2 * 4, 24 * 8, 24 * 4
    assert report["weight_bytes"] == nibbles + scales + rows + bias


@pytest.mark.parametrize("backend", ["portable", "xnnpack"])
@each([half_precision])
def test_weights_stay_quantized_in_a_model_of_halves(exported, make, backend):
    done = taper("compile", exported(make).source, "-o", "m.pte", "--backend", backend, "--json")
    integers, scales_and_biases = (50 + 64) * 64 // 2 + 64 * 64, 3500
    assert json.loads(done.stdout)["weight_bytes"] < integers + scales_and_biases
