"""`check`, `bench` and `inspect` on programs that are less exact than their source by design."""

import json
import shlex

import numpy as np
import pytest
import torch
from harness import Lambda, export, taper
from quantized_cases import with_torchao
from suites import run_beside_bad_program
from test_check import check, only_fault
from torch import nn
from torchao import quantization as ao

X = torch.randn(16, 64, generator=torch.Generator().manual_seed(0))


def network(wrong_layer=None):
    torch.manual_seed(0)
    layers = [nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 64)]
    if wrong_layer is not None:
        layers[wrong_layer].weight.data[:16] *= -1
    return nn.Sequential(*layers)


def quantized(module, format, name):
    export(module, (X,), f"{name}.pt2")
    done = taper("compile", f"{name}.pt2", "-o", f"{name}.pte", "--quantize", format, "--json")
    return json.loads(done.stdout)["quantized"]["output_error"]


@pytest.mark.parametrize("format", ["int8", "int4"])
def test_a_quantized_program_is_held_to_the_error_that_it_records(format):
    error = quantized(network(), format, "m")
    [method] = check("m.pte", "--against", "m.pt2", right=True)["methods"]
    assert (method["tolerance"], method["in_norm"]) == (pytest.approx(max(3 * error, 0.05)), True)
    assert method["trials"][0]["error"] == pytest.approx(error, rel=0.01)
    assert method["device_tolerance"] < 0.06
    assert check("m.pte", right=True)["methods"][0]["tolerance"] == method["device_tolerance"]
    check("m.pte", "--against", "m.pt2", "--tolerance", "1e-3", right=False)

    np.save("x.npy", X)
    np.save("y.npy", network()(X).detach())
    check("m.pte", "-i", "x.npy", "--expect", "y.npy", right=True)
    np.save("y.npy", network(4)(X).detach())
    check("m.pte", "-i", "x.npy", "--expect", "y.npy", right=False)

    for layer in (0, 2, 4):
        quantized(network(layer), format, "bad")
        assert only_fault("bad.pte", "--against", "m.pt2")["module"] == str(layer)


def test_a_reproducer_of_a_quantized_layer_fails_alone():
    quantized(network(), "int8", "m")
    quantized(network(2), "int8", "bad")
    report = check("bad.pte", "--against", "m.pt2", "--reproducer", "small", right=False)
    taper(*shlex.split(report["reproducer"])[1:], status=1)


def test_a_choice_that_quantizing_changes_is_judged_by_its_layers():
    def classifier(wrong_layer):
        return Lambda(lambda m, x: m.layers(x).argmax(-1), layers=network(wrong_layer))

    quantized(classifier(None), "int4", "m")
    assert "ties were resolved otherwise" in taper("check", "m.pte", "--against", "m.pt2").stdout
    quantized(classifier(2), "int4", "bad")
    assert only_fault("bad.pte", "--against", "m.pt2")["module"] == "layers.2"


def test_a_program_that_torchao_quantized_is_held_to_either_source():
    export(network(), (X,), "float.pt2")
    export(network(2), (X,), "other.pt2")
    export(with_torchao(network(), ao.Int8WeightOnlyConfig()), (X,), "m.pt2")
    taper("compile", "m.pt2", "-o", "m.pte")
    assert check("m.pte", "--against", "m.pt2", right=True)["methods"][0]["tolerance"] == 1e-4
    done = taper("check", "m.pte", "--against", "float.pt2")
    assert done.stdout.endswith("a tolerance of 0.15 in norm, and 0.0001 for the device\n")
    assert only_fault("m.pte", "--against", "other.pt2")["module"] == "2"


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 1e-2), (torch.bfloat16, 5e-2)])
def test_a_program_of_16_bits_is_held_to_its_float32_source(dtype, tolerance):
    export(network(), (X,), "m.pt2")
    export(network().to(dtype), (X.to(dtype),), "half.pt2")
    export(network(2).to(dtype), (X.to(dtype),), "bad.pt2")
    taper("compile", "half.pt2", "-o", "half.pte")
    [method] = check("half.pte", "--against", "m.pt2", right=True)["methods"]
    assert method["tolerance"] == tolerance
    assert only_fault("bad.pt2", "--against", "m.pt2")["module"] == "2"


def test_bench_takes_the_tolerance_of_a_quantized_module():
    quantized(network(), "int4", "m")
    quantized(network(2), "int4", "bad")
    name, failed = run_beside_bad_program(
        '[compile.int4]\nbackend = "portable"\nflags = ["--quantize", "int4"]\n'
    )
    assert "int4" in name
    assert "in norm" in failed["message"]


def test_inspect_says_how_a_program_was_quantized():
    error = quantized(network(), "int4", "m")
    [method] = json.loads(taper("inspect", "m.pte", "--json").stdout)["methods"]
    assert method["quantization"] == {"format": "int4", "activation_bits": 8, "error": error}
    assert taper("inspect", "m.pte").stderr == (
        "note: forward is quantized to int4, with activations of 8 bits; its error was measured as "
        f"{error:.2g}\n"
    )
