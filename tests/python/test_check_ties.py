"""`check` on models whose decisions rounding can flip."""

import numpy as np
import pytest
import torch
from harness import Lambda, arrays, export, taper
from suites import run_beside_bad_program
from test_check import check, only_fault
from torch import nn
from torchvision.ops import nms

ROWS = 96
WEIGHT = torch.randn(64, generator=torch.Generator().manual_seed(0)) / 8


def rows(tied):
    """So many of them score 1 but for rounding, and the rest less."""
    torch.manual_seed(0)
    x, weight = torch.randn(ROWS, 64, dtype=torch.float64), WEIGHT.double()
    wanted = torch.linspace(-1, 0.9, ROWS, dtype=torch.float64)
    wanted[torch.randperm(ROWS)[:tied]] = 1
    return (x + (wanted - x @ weight)[:, None] * weight / weight.square().sum()).float()


def suppressed(scores, x):
    corners = x[:, :2] * 4
    return x[nms(torch.cat([corners, corners + 3], 1), scores, 0.3)]


def branch(scores, x):
    """It takes the first side only for the exact scores."""
    exact = x.double() @ WEIGHT.double()
    return torch.cond(((scores > 1) == (exact.float() > 1)).all(), torch.sin, torch.cos, (x,))


DECISIONS = {
    "argsort": lambda scores, x: x[scores.argsort(descending=True)],
    "topk": lambda scores, x: x[scores.topk(8).indices],
    "argmax": lambda scores, x: scores.reshape(12, 8).argmax(1),
    "max": lambda scores, x: scores.reshape(8, 12).max(0),
    "kthvalue": lambda scores, x: scores.reshape(12, 8).kthvalue(7).indices,
    "cummax": lambda scores, x: scores.reshape(12, 8).cummax(1).indices,
    "max_pool": lambda scores, x: nn.functional.max_pool1d(scores[None], 8, return_indices=True),
    "where": lambda scores, x: torch.where(scores[:, None] > 1, x, 0),
    "mask": lambda scores, x: x[scores > 1],
    "bucketize": lambda scores, x: torch.bucketize(scores, torch.tensor([0.0, 1.0])),
    "nms": suppressed,
    "floor": lambda scores, x: scores.floor(),
    "round": lambda scores, x: (scores / 2).round(),
    "remainder": lambda scores, x: scores % 1,
    "cast": lambda scores, x: scores.long(),
    "quantize": lambda scores, x: torch.fake_quantize_per_tensor_affine(scores, 2.0, 0, -8, 7),
    "cond": branch,
}


def deciding(decide):
    return Lambda(lambda m, x: decide(x @ m.weight, x), weight=WEIGHT)


def first_trial(*flags):
    return check(*flags, "--only-given", right=True)["methods"][0]["trials"][0]


@pytest.mark.parametrize("decision", DECISIONS)
def test_a_decision_that_rounding_flips_is_right(decision):
    export(deciding(DECISIONS[decision]), (rows(tied=48),), "m.pt2")
    trial = first_trial("m.pt2")
    assert trial["ties"]
    assert trial["error"] < 1e-5
    assert trial["remark"].startswith("ties were resolved otherwise, at ")


def test_a_tie_may_live_on_in_the_state():
    def step(m, x):
        before = m.kept.clone()
        m.kept.copy_(x[(x @ m.weight).argsort()])
        return before

    module = Lambda(step, weight=WEIGHT, kept=torch.zeros(ROWS, 64))
    trial = check(export(module, (rows(tied=48),), "m.pt2"), right=True)["methods"][0]["trials"][0]
    assert (trial["ties"], trial["calls"]) == (True, 3)


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    """The source of one that keeps the best rows above a threshold, and its inputs."""

    def detect(scores, x):
        best = scores.topk(32)
        return torch.where(best.values[:, None] > 1, x[best.indices], 0)

    folder = tmp_path_factory.mktemp("detector")
    np.save(folder / "x.npy", rows(tied=48))
    return export(deciding(detect), (rows(tied=48),), folder / "m.pt2"), folder / "x.npy"


@pytest.mark.parametrize(
    ("backend", "device"),
    [("portable", "cpu"), ("xnnpack", "openvino"), ("vulkan", "vulkan"), ("openvino", "cpu")],
)
def test_a_right_detector_passes(detector, backend, device):
    source, inputs = detector
    taper("compile", source, "-o", "m.pte", "--backend", backend)
    flags = ("m.pte", "--device", device, "-i", inputs)
    assert first_trial(*flags, "--against", source)["ties"]
    if backend != "openvino":
        assert first_trial(*flags)["ties"]


def test_ties_hide_no_fault_of_the_program():
    def exported(path, order=torch.argsort, after=torch.tanh):
        decide = lambda scores, x: after(x[order(scores)])  # noqa: E731
        return export(deciding(decide), (rows(tied=48),), path)

    source = exported("m.pt2")
    for operator, fault in {
        "tanh": {"after": torch.sin},
        "argsort": {"order": lambda scores: scores.argsort(descending=True)},
        "abs": {"order": lambda scores: scores.abs().argsort()},
    }.items():
        found = only_fault(exported("bad.pt2", **fault), "--against", source)
        assert found["kind"] == "program"
        assert operator in found["operator"]


def masked(scores, x):
    return scores.masked_fill(x[:, 0] > 1, -1e9)


# A source, and a wrong program whose outputs some flips within the tolerance would give.
NEAR_MISSES = {
    "a mask widens no margin": (
        lambda scores, x: masked(scores, x).argmax(),
        lambda scores, x: masked(-scores, x).argmax(),
    ),
    "a count is exact": (
        lambda scores, x: (x > 0).float().sum(1) > 32,
        lambda scores, x: (x > 0).float().sum(1) >= 32,
    ),
    "small probabilities differ": (
        lambda scores, x: (x[:4] * 40).softmax(1).topk(6).indices[:, 4],
        lambda scores, x: (x[:4] * 40).softmax(1).topk(6).indices[:, 5],
    ),
}


@pytest.mark.parametrize("case", NEAR_MISSES)
def test_what_the_device_did_not_round_is_no_tie(case):
    source, bad = (
        export(deciding(decide), (rows(tied=0),), path)
        for decide, path in zip(NEAR_MISSES[case], ["m.pt2", "bad.pt2"], strict=True)
    )
    assert only_fault(bad, "--against", source)["kind"] == "program"


def test_the_noise_of_quantizing_excuses_no_runner_up():
    torch.manual_seed(0)
    head, x = nn.Linear(64, 256), torch.randn(2, 64)
    for place in 0, 1:
        ranked = Lambda(lambda m, x, k=place: m.head(x).topk(2).indices[:, k], head=head)
        export(ranked, (x,), f"{place}.pt2")
    taper("compile", "1.pt2", "-o", "m.pte", "--quantize", "int4")
    check("m.pte", "--against", "1.pt2", right=True)
    check("m.pte", "--against", "0.pt2", "--only-given", right=False)


@pytest.mark.parametrize("decision", ["argsort", "topk", "argmax", "mask", "nms", "floor"])
def test_expected_outputs_may_resolve_ties_otherwise_too(decision):
    x = rows(tied=6 if decision != "argmax" else 48)
    export(deciding(DECISIONS[decision]), (x,), "m.pt2")
    np.save("x.npy", x)

    def expecting(scores):
        np.savez("y.npz", *arrays(DECISIONS[decision](scores, x)))
        return ("m.pt2", "-i", "x.npy", "--expect", "y.npz")

    assert first_trial(*expecting(x @ WEIGHT + torch.linspace(-2e-5, 2e-5, ROWS)))["ties"]
    (method,) = check(*expecting((x @ WEIGHT).roll(1)), right=False)["methods"]
    assert "has nearly tied operands" in method["advice"]


def test_a_rounding_is_named_though_its_step_is_within_the_tolerance():
    stepped = lambda scores, x: (scores * 1e5).floor() == 1e5  # noqa: E731
    export(deciding(stepped), (rows(tied=48),), "m.pt2")
    assert "at aten.floor" in first_trial("m.pt2")["remark"]


def test_advice_speaks_of_expect_only_if_it_was_given():
    torch.manual_seed(0)
    x = torch.randn(8, 64)
    export(Lambda(lambda m, x: m.head(x).sin().topk(32)[0], head=nn.Linear(64, 64)), (x,), "m.pt2")
    taper("compile", "m.pt2", "-o", "m.pte", "--quantize", "int8")
    np.save("x.npy", x * 1000)
    (method,) = check("m.pte", "--against", "m.pt2", "-i", "x.npy", right=False)["methods"]
    assert "add up" in method["advice"]
    assert "--expect" not in method["advice"]


def test_exact_operands_have_no_ties():
    x = torch.tensor([0.5, 0.25, -1, 0.75])
    np.save("x.npy", x)
    for operand, limit in (torch.clone, 0.5), (torch.relu, 0):
        source = export(Lambda(lambda _, x, f=operand, t=limit: f(x) > t), (x,), "m.pt2")
        bad = export(Lambda(lambda _, x, f=operand, t=limit: f(x) >= t), (x,), "bad.pt2")
        assert only_fault(bad, "--against", source)["operator"] == "aten.gt.Scalar"
        np.save("y.npy", operand(x) > limit)
        check(bad, "-i", "x.npy", "--expect", "y.npy", right=False)


def test_bench_takes_an_answer_that_resolves_ties_otherwise():
    x = rows(tied=10)
    export(deciding(DECISIONS["argsort"]), (x,), "m.pt2")
    export(deciding(lambda scores, x: x[scores.argsort()]), (x,), "bad.pt2")
    assert first_trial("m.pt2")["ties"]
    taper("compile", "bad.pt2", "-o", "bad.pte")
    name, failed = run_beside_bad_program('[compile.right]\nbackend = "portable"\n')
    assert "right" in name
    assert "is wrong" in failed["message"]
