"""Plants faults in programs, and has `taper check` find them."""

import inspect
import json
import shlex
from pathlib import Path

import model_cases
import numpy as np
import pytest
import torch
from executorch import exir
from executorch.devtools import BundledProgram
from executorch.devtools.bundled_program.config import MethodTestCase, MethodTestSuite
from executorch.devtools.bundled_program.serialize import (
    serialize_from_bundled_program_to_flatbuffer,
)
from harness import Lambda, export, failure, patched, taper
from torch import nn

X = torch.linspace(-1, 1, 16).reshape(2, 8)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.second = nn.Linear(8, 8), nn.Linear(8, 4)

    def forward(self, x):
        x = self.first(x).tanh()
        x = x.sin()
        x = x * 1.75
        return self.second(x).softmax(-1)


def line_of(code):
    lines, first = inspect.getsourcelines(Network.forward)
    (offset,) = [k for k, line in enumerate(lines) if code in line]
    return f"test_check.py:{first + offset}"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The source, and a right program from each compiler."""
    folder = tmp_path_factory.mktemp("network")
    source = export(Network(), (X,), folder / "m.pt2")
    for backend in ("portable", "vulkan"):
        taper("compile", source, "-o", folder / f"{backend}.pte", "--backend", backend)
    (folder / "executorch.pte").write_bytes(lower_with_executorch(Network()).buffer)
    return folder


def lower_with_executorch(module):
    return exir.to_edge(torch.export.export(module.eval(), (X,))).to_executorch()


def plant(program, old, new):
    Path("bad.pte").write_bytes(patched(program, old, new))
    return "bad.pte"


def plant_cosine(files, maker):
    old = b"aten.sin.default" if maker == "vulkan" else b"aten::sin"
    return plant(files / f"{maker}.pte", old, old.replace(b"sin", b"cos"))


def check(*arguments, right):
    report = json.loads(taper("check", *arguments, "--json", status=0 if right else 1).stdout)
    assert report["right"] == right
    return report


def only_fault(*arguments):
    (fault,) = check(*arguments, right=False)["methods"][-1]["faults"]
    return fault


makers = pytest.mark.parametrize("maker", ["portable", "vulkan", "executorch"])


@makers
@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_a_right_program_passes_against_its_source_and_itself(files, maker, device):
    for against in ((), ("--against", files / "m.pt2")):
        done = taper("check", files / f"{maker}.pte", *against, "--device", device)
        assert done.stdout.endswith("right, to a tolerance of 0.0001\n")


@makers
def test_a_wrong_operator_is_named_by_its_line(files, maker):
    fault = only_fault(plant_cosine(files, maker), "--against", files / "m.pt2")
    assert (fault["kind"], fault["operator"]) == ("program", "aten.sin.default")
    assert line_of("sin()") in fault["source"]
    assert fault["details"] == ["The program has cos, where the source has sin."]
    assert fault["error_before"] < 1e-6 < 0.1 < fault["error"]
    assert fault["instruction"] >= 0
    assert (fault["debug_handle"] >= 0) == (maker == "vulkan")


@makers
@pytest.mark.parametrize("layer", ["first", "second"])
def test_one_wrong_weight_is_traced_to_its_layer(files, maker, layer):
    weight = getattr(Network(), layer).weight.detach().numpy()[1, 2]
    bad = plant(files / f"{maker}.pte", weight.tobytes(), (weight + np.float32(0.05)).tobytes())
    fault = only_fault(bad, "--against", files / "m.pt2")
    assert (fault["module"], fault["operator"]) == (layer, "aten.linear.default")
    assert line_of(f"self.{layer}(") in fault["source"]


def test_of_two_faults_the_first_is_named(files):
    weight = Network().second.weight.detach().numpy()[1, 2]
    bad = plant(plant_cosine(files, "executorch"), weight.tobytes(), (weight * 9).tobytes())
    assert line_of("sin()") in only_fault(bad, "--against", files / "m.pt2")["source"]


@pytest.mark.parametrize("make", model_cases.NETWORKS, ids=lambda make: make.__name__)
def test_a_change_to_any_layer_of_a_network_is_traced_to_that_layer(make):
    torch.manual_seed(0)
    model = make()
    export(model.module, model.calls[0], "m.pt2")
    program = torch.export.load("m.pt2")
    layers = [
        name
        for name, layer in model.module.named_modules()
        if isinstance(layer, nn.Linear | nn.Conv2d | nn.LayerNorm)
    ]
    assert layers
    for name in layers:
        weight = program.state_dict[f"{name}.weight"].data
        saved = weight.clone()
        weight += torch.randn_like(weight) * weight.abs().mean() / 4
        torch.export.save(program, "bad.pt2")
        weight.copy_(saved)
        taper("compile", "bad.pt2", "-o", "bad.pte", "--strip")
        # A batch norm is folded into the convolution before it, and shares the blame.
        blamed = only_fault("bad.pte", "--against", "m.pt2")["module"]
        assert blamed in (name, name.removesuffix(".0") + ".1")


def test_a_folded_batch_norm_shares_the_blame():
    torch.manual_seed(0)
    module, x = nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3)), torch.randn(1, 2, 5, 5)
    source = export(module, (x,), "m.pt2")
    module[1].eps = 0.01
    flags = (export(module, (x,), "bad.pt2"), "--against", source)
    (folded,) = only_fault(*flags)["folded_with"]
    assert folded.startswith("aten.batch_norm.default at batchnorm.py")
    assert f"\n  with {folded}\n" in taper("check", *flags, status=1).stdout


def test_a_wrong_matmul_is_blamed_and_not_the_sum_that_inherits_it():
    torch.manual_seed(0)
    module = nn.LSTM(8, 16, bidirectional=True, batch_first=True)
    source = export(module, (torch.randn(1, 6, 8),), "m.pt2")
    taper("compile", source, "-o", "m.pte")
    for weight in module.weight_ih_l0_reverse.detach().numpy()[1::8, 2]:
        bad = plant("m.pte", weight.tobytes(), (weight + np.float32(0.5)).tobytes())
        assert only_fault(bad, "--against", source)["primitive"] == "matmul"


def test_the_report_says_where_and_how_far(files):
    bad = plant_cosine(files, "vulkan")
    report = taper("check", bad, "--against", files / "m.pt2", status=1).stdout
    assert "first departs from its source at aten.sin.default\n" in report
    assert f"{line_of('sin()')}:  x = x.sin()\n" in report
    assert "(a delegate)" in report
    assert "16 of 16 elements differ" in report


def test_a_reproducer_is_one_node_that_fails_alone(files):
    bad = plant_cosine(files, "portable")
    report = check(bad, "--against", files / "m.pt2", "--reproducer", "it's here", right=False)
    (inputs,) = np.load("it's here/inputs.npz").values()
    (expected,) = np.load("it's here/expected.npz").values()
    np.testing.assert_allclose(inputs, Network().first(X).tanh().detach(), atol=1e-6)
    np.testing.assert_allclose(expected, np.sin(inputs), atol=1e-6)
    assert b"aten::cos" in Path("it's here/node.pte").read_bytes()
    assert b"aten::tanh" not in Path("it's here/node.pte").read_bytes()
    again = taper(*shlex.split(report["reproducer"])[1:], status=1)
    assert "16 of 16 elements differ" in again.stdout


def test_a_fault_at_one_end_of_a_range_is_found():
    def export_with(function, path):
        rows = torch.export.Dim("rows", min=3, max=40)
        module = Lambda(lambda _, x: function(x) + 1)
        return export(module, (torch.randn(4, 3),), path, dynamic_shapes=(({0: rows},),))

    def only_the_first_32_rows(x):
        return torch.where(torch.arange(x.shape[0])[:, None] < 32, x.exp(), 0)

    source = export_with(torch.exp, "m.pt2")
    taper("compile", export_with(only_the_first_32_rows, "bad.pt2"), "-o", "bad.pte")
    check("bad.pte", "--against", source, "--only-given", right=True)
    trials = check("bad.pte", "--against", source, right=False)["methods"][0]["trials"]
    assert [(trial["name"].split(" = ")[-1], trial["verdict"]) for trial in trials] == [
        ("the example inputs", "ok"),
        ("3", "ok"),
        ("40", "wrong"),
    ]


def test_the_range_of_a_number_in_a_tensor_is_tried_too():
    def export_with(most_rows, path):
        def first_rows(_, x, count):
            rows = count[0].item()
            torch._check(rows >= 1)
            torch._check(rows <= 8)
            return x.narrow(0, 0, rows) * (torch.arange(rows)[:, None] < most_rows)

        return export(Lambda(first_rows), (X.T, torch.tensor([3], dtype=torch.int32)), path)

    source = export_with(8, "m.pt2")
    check(source, right=True)
    trials = check(export_with(7, "bad.pt2"), "--against", source, right=False)["methods"][0]
    assert trials["trials"][-1]["name"].endswith(" = 8")


def test_an_integer_stays_within_what_the_program_was_compiled_for():
    module = Lambda(lambda _, x, count: x.repeat(count, 1))
    source = export(module, (X, 6), "m.pt2", dynamic_shapes=((None, torch.export.Dim.DYNAMIC),))
    taper("compile", source, "-o", "m.pte")
    check("m.pte", "--against", source, right=True)


@pytest.mark.parametrize("example", [X, torch.tensor([4, 2, 7]), torch.tensor([5])])
def test_an_input_that_was_baked_in_shows_with_other_values(example):
    source = export(Lambda(lambda _, x: x * 3), (example,), "m.pt2")
    bad = export(Lambda(lambda m, x: m.example * 3, example=example), (example,), "bad.pt2")
    (method,) = check(bad, "--against", source, right=False)["methods"]
    assert [trial["name"] for trial in method["trials"]] == ["the example inputs", "other values"]


def test_a_cache_that_forgets_shows_as_the_position_moves():
    def export_with(kept, path):
        def step(m, x, position):
            return m.cache.mul_(kept).index_copy_(0, position, x).sum(0)

        module = Lambda(step, cache=nn.Buffer(torch.zeros(4, 8)))
        return export(module, (X[:1], torch.tensor([0])), path)

    flags = (export_with(0.5, "bad.pt2"), "--against", export_with(1.0, "m.pt2"))
    (method,) = check(*flags, right=False)["methods"]
    assert method["trials"][-1]["name"] == "other values"
    assert (method["faults"][0]["operator"], method["faults"][0]["call"]) == ("aten.mul_.Tensor", 1)


class Echo(nn.Module):
    def __init__(self, decay):
        super().__init__()
        self.decay, self.total = decay, nn.Buffer(torch.zeros(2, 8))

    def forward(self, x):
        y = x + self.total
        self.total.copy_(y * self.decay)
        return y


def test_state_that_is_kept_wrongly_shows_in_a_later_call():
    taper("compile", export(Echo(0.75), (X,), "bad.pt2"), "-o", "bad.pte")
    source = export(Echo(0.5), (X,), "m.pt2")
    check("bad.pte", "--against", source, "--only-given", right=True)
    (method,) = check("bad.pte", "--against", source, right=False)["methods"]
    assert method["trials"][-1]["remark"].startswith("call 1, output0")
    assert "y * self.decay" in method["faults"][0]["source"]
    assert method["faults"][0]["call"] == 0


def test_expected_arrays_decide(files):
    np.save("x.npy", X)
    np.save("y.npy", Network()(X).detach())
    np.savez("x.npz", X)
    np.savez("y.npz", Network()(X).detach())
    for suffix in ("npy", "npz"):
        check(files / "executorch.pte", "-i", f"x.{suffix}", "--expect", f"y.{suffix}", right=True)

    flags = (plant_cosine(files, "portable"), "-i", "x.npy", "--expect", "y.npy")
    assert "add --against" in taper("check", *flags, status=1).stdout
    assert line_of("sin()") in only_fault(*flags, "--against", files / "m.pt2")["source"]

    np.save("y.npy", Network()(-X).detach())
    flags = (files / "portable.pte", *flags[1:], "--against", files / "m.pt2")
    assert "of other inputs or weights" in taper("check", *flags, status=1).stdout
    assert "of other inputs or weights" in check(*flags, right=False)["methods"][0]["advice"]


@pytest.mark.parametrize("error", [0, 0.01])
def test_the_cases_of_a_bundle_decide(error):
    module = Network()
    cases = [MethodTestCase((x,), module(x).detach() + e) for x, e in ((X, 0), (X * 2, error))]
    bundle = BundledProgram(lower_with_executorch(module), [MethodTestSuite("forward", cases)])
    Path("m.bpte").write_bytes(serialize_from_bundled_program_to_flatbuffer(bundle))
    trial = check("m.bpte", right=not error)["methods"][0]["trials"][0]
    assert (trial["name"], trial["calls"]) == ("the test cases", 2)
    assert trial["remark"].startswith("call 1, output0") == bool(error)


def test_half_precision_has_its_own_tolerance(files):
    flags = (files / "portable.pte", "--device", "vulkan", "--precision", "fp16")
    assert check(*flags, right=True)["methods"][0]["tolerance"] == 0.01
    fault = only_fault(*flags, "--tolerance", "1e-6")
    assert (fault["kind"], fault["engine"], fault["module"]) == ("device", "vulkan", "first")


def test_every_method_is_checked(files, source):
    taper("compile", files / "m.pt2", "--method", f"scale={source}", "-o", "m.pte")
    names = [method["name"] for method in check("m.pte", right=True)["methods"]]
    assert names == ["forward", "scale"]
    check("m.pte", "-m", "scale", "--against", source, right=True)


def test_what_cannot_be_checked_is_refused(files, source):
    program = files / "portable.pte"
    assert "not from this source" in failure("check", program, "--against", source)
    assert "with itself" in failure("check", program, "--device", "reference")
    np.save("y.npy", X)
    assert "needs the inputs" in failure("check", program, "--expect", "y.npy")
    noisy = export(Lambda(lambda _, x: x + torch.rand_like(x)), (X,), "noisy.pt2")
    assert "draws random numbers" in failure("check", noisy)
    before = program.read_bytes()
    assert "--etdump" in failure("check", program, "--etdump", program)
    assert program.read_bytes() == before
    taper("check", program, "--tolerance", "0", status=2)
