"""The programs of `--backend xnnpack`, on ExecuTorch's runtime and here."""

import json

import model_cases
import pytest
import xnnpack_cases
from exported import CASES, each
from harness import case, export, failure, kernels_in, taper
from torch import nn, randn


def compile_for_xnnpack(source, *flags):
    return json.loads(
        taper("compile", source, "-o", "m.pte", "--backend", "xnnpack", "--json", *flags).stdout
    )


@each(CASES + xnnpack_cases.CASES)
def test_the_program_runs_on_executorch_and_here(exported, make):
    model = exported(make)
    compile_for_xnnpack(model.source)
    model.check_on_executorch("m.pte")
    model.check("m.pte")


@each(model_cases.NETWORKS)
def test_it_ends_in_the_same_kernels_as_its_source(exported, make):
    model = exported(make)

    def kernels(file):
        return kernels_in(model.check(file, "--profile")["profile"])

    assert compile_for_xnnpack(model.source)["delegates"] > 0
    assert kernels("m.pte") == kernels(model.source)


def test_a_network_is_one_delegate_that_stays_nhwc_and_fuses_its_clamps():
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)]
    layers += [nn.Conv2d(8, 8, 3, groups=8), nn.ReLU6(), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    network = nn.Sequential(*layers, nn.Linear(8, 4), nn.ReLU())
    report = compile_for_xnnpack(export(network, (randn(2, 3, 12, 12),), "m.pt2"))
    # One transposition, two convolutions, two pools, a reshape and a matmul.
    assert (report["instructions"], report["delegated_calls"]) == (1, 7)
    profile = json.loads(taper("run", "m.pte", "--profile", "--json").stdout)["profile"]
    assert any("conv2d" in str(row) for row in profile)


def test_the_report_says_what_stayed_outside_and_why():
    model = case(lambda x: (x.tanh().cumsum(0) * x).atan(), randn(3, 4))
    report = compile_for_xnnpack(export(model.module, model.calls[0], "m.pt2"))
    assert report["delegates"] == 2
    assert {(row["op"], row["reason"]) for row in report["left_outside"]} == {
        ("aten.cumsum.default", "XNNPACK has no node for it"),
        ("aten.atan.default", "XNNPACK has no node for it"),
    }


@pytest.mark.parametrize(
    ("backend", "names"),
    [
        ("portable", []),
        ("xnnpack", ["linear", "relu"]),
        ("vulkan", ["relu", "tanh"]),
        ("openvino", ["relu"]),
    ],
)
def test_the_report_says_where_a_delegate_may_lose_a_nan(backend, names):
    source = export(nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Tanh()), (randn(2, 4),), "m.pt2")
    command = ["compile", source, "-o", "m.pte", "--backend", backend]
    report = json.loads(taper(*command, "--json").stdout)
    assert report["may_lose_nan"] == [f"aten.{name}.default" for name in names]
    assert ("may turn a NaN into a number" in taper(*command).stdout) == bool(names)


def test_weights_can_go_to_a_file_of_their_own(exported):
    model = exported(xnnpack_cases.convolutions)
    compile_for_xnnpack(model.source, "--weights-out", "m.ptd")
    model.check("m.pte", "--weights", "m.ptd")


def test_it_takes_no_specs(source):
    assert "takes no specs" in failure(
        "compile", source, "-o", "m.pte", "--backend", "xnnpack", "--spec", "a=b"
    )
