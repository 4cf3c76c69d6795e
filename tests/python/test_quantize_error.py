"""The compiler's measure of what quantizing costs, on models that could mislead it."""

from pathlib import Path

import pytest
import torch
from harness import Lambda, export, failure, taper
from test_calibration import compile_with, prepare
from test_quantize_flag import assert_same_on_executorch, error_on
from torch import nn, randn


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def mlp(outputs=32):
    return nn.Sequential(nn.Linear(64, 128), nn.Tanh(), nn.Linear(128, outputs))


def calls(count=4):
    return [(randn(16, 64),) for _ in range(count)]


def test_a_limit_holds_for_the_methods_that_have_no_samples():
    prepare(mlp(), calls())
    other, call = mlp(), calls(1)[0]
    export(other, call, "other.pt2")
    compile_with("--max-error", 0.002, "--calibrate", "samples", "--method", "other=other.pt2")
    assert error_on(other, [call], "-m", "other") <= 0.002
    taper("check", "m.pte", "-m", "other", "--against", "other.pt2")


def test_a_method_that_cannot_be_measured_keeps_its_weights_under_a_limit():
    prepare(mlp(), calls())
    export(Lambda(lambda m, x: m.net(x) + randn(16, 32), net=mlp()), calls(1)[0], "noisy.pt2")
    report = compile_with("--max-error", 0.5, "--method", "noisy=noisy.pt2")
    assert report["weights"] == 2
    assert "only method 'noisy'" in report["warnings"]


def test_a_layer_whose_inputs_have_mixed_units_is_spared():
    module, units = mlp(), torch.ones(64)
    units[:2] = torch.tensor([1000, 0.01])
    module[0].weight.data /= units
    prepare(module, calls())
    report = compile_with("--quantize", "int8")
    assert "different units" in report["warnings"]
    assert error_on(module, [(randn(16, 64) * units,)]) < 0.03


def test_example_inputs_of_zeros_do_not_pass_for_a_measurement():
    module = mlp()
    prepare(module, [(torch.zeros(16, 64),)])
    compile_with("--max-error", 0.03)
    assert error_on(module, calls()) < 0.035


def test_a_masked_score_hides_no_error():
    plain, hidden = mlp(), torch.arange(32) == 0
    prepare(Lambda(lambda m, x: m.net(x).masked_fill(hidden, -1e4), net=plain), calls())
    assert compile_with("--quantize", "int4")["output_error"] > 0.05
    export(Lambda(lambda m, x: m.net(x).masked_fill(hidden, -1e4), net=mlp()), calls()[0], "b.pt2")
    taper("check", "m.pte", "--against", "m.pt2")
    taper("check", "m.pte", "--against", "b.pt2", status=1)


def test_an_output_that_changes_its_shape_exceeds_any_limit():
    def select(m, x):
        scores = m.net(x)
        return scores[scores > 0], 2 * x

    prepare(Lambda(select, net=mlp()), calls())
    assert "changes the shape" in compile_with("--quantize", "int4")["warnings"]
    assert "4" not in compile_with("--max-error", 0.5, "--calibrate", "samples")["weights_by_bits"]


def test_integer_outputs_that_mostly_change_are_refused():
    prepare(Lambda(lambda m, x: torch.sin(90 * m.net(x)).argmax(1), net=mlp()), calls())
    assert "too much to use" in failure("compile", "m.pt2", "-o", "m.pte", "--quantize", "int4")


def test_one_number_near_zero_is_no_ground_for_a_refusal():
    module, x = mlp(1), randn(1, 64)
    module[2].bias.data -= module(x).item() - 1e-4
    prepare(module, [(x,)])
    assert "say little" in compile_with("--quantize", "int4")["warnings"]


def test_nor_is_one_token_of_a_language_model():
    layers = {"table": nn.Embedding(200, 64), "head": nn.Linear(64, 200)}
    module = Lambda(lambda m, ids: m.head(torch.sin(30 * m.table(ids))), **layers)
    export(module, (torch.tensor([[7]]),), "m.pt2")
    assert "say little" in compile_with("--quantize", "int4")["warnings"]
    export(module, (torch.arange(8)[None],), "m.pt2")
    assert "too much to use" in failure("compile", "m.pt2", "-o", "m.pte", "--quantize", "int4")


def test_quantizing_again_adds_to_the_recorded_error():
    prepare(mlp(), calls())
    taper("compile", "m.pt2", "-o", "first.pte", "--quantize", "int4", "--keep", "0")
    taper("compile", "first.pte", "-o", "m.pte", "--quantize", "int8", "--calibrate", "samples")
    taper("check", "m.pte", "--against", "m.pt2")


@pytest.mark.parametrize("format", ["int8", "int4"])
@pytest.mark.parametrize("kind", ["conv3d", "bmm"])
def test_the_file_is_as_small_as_the_report_says(kind, format):
    if kind == "conv3d":
        module, call = nn.Conv3d(32, 64, 3), (randn(1, 32, 4, 4, 4),)
    else:
        weight = nn.Parameter(randn(4, 256, 64))
        module, call = Lambda(lambda m, x: x @ m.weight, weight=weight), (randn(4, 3, 256),)
    prepare(module, [call])
    report = compile_with("--quantize", format)
    assert Path("m.pte").stat().st_size < report["bytes_after"] + 12_000
    assert_same_on_executorch(call)
