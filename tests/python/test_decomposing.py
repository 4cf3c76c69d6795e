"""When errors advise `run_decompositions()`, and when `taper.compile` does that by itself."""

import pytest
import taper as package
import torch
import torch.nn.functional as F
from harness import Lambda, export, failure, taper
from torch.export import Dim
from torchao.quantization import IntxWeightOnlyConfig, quantize_

X = torch.tensor([[0.5, 1, 1.5], [2, 2.5, 3]])


def margin_loss(_, x):
    return F.multilabel_margin_loss(x, torch.zeros_like(x, dtype=torch.int64), reduction="none")


def derivative(_, x):
    return torch.func.jvp(torch.sin, (x,), (x * 2,))


def written_in_a_vmap(_, x):
    return torch.vmap(lambda row: row.mul_(2).sum())(x + 1)


def without_a_decomposition(_, x):
    return torch.special.airy_ai(x)


HELPED = [margin_loss, derivative, written_in_a_vmap]


@pytest.mark.parametrize("function", HELPED)
def test_the_advice_to_decompose_works(function):
    assert "run_decompositions(" in failure("run", export(Lambda(function), (X,), "m.pt2"))
    torch.export.save(torch.export.export(Lambda(function), (X,)).run_decompositions(), "m.pt2")
    taper("run", "m.pt2")


@pytest.mark.parametrize(
    "function", [without_a_decomposition, lambda _, x: torch.histogramdd(x, [2] * 3)[0]]
)
def test_it_is_not_given_where_it_would_fail(function):
    message = failure("run", export(Lambda(function), (X,), "m.pt2"))
    assert "1 operator is not supported" in message
    assert "run_decompositions" not in message
    with pytest.raises(package.UnsupportedError, match=r"^1 operator") as refusal:
        package.compile(Lambda(function), (X,))
    assert "run_decompositions" not in str(refusal.value)


def test_a_dtype_that_taper_lacks_is_blamed_on_its_tensor():
    module = Lambda(lambda _, x: x.to(torch.uint64).float())
    message = failure("run", export(module, (X,), "m.pt2"))
    assert "its result 'to' has the dtype uint64" in message
    assert "run_decompositions" not in message


def test_it_names_the_operators_that_it_replaces():
    both = Lambda(lambda m, x: margin_loss(m, without_a_decomposition(m, x)))
    advice = failure("run", export(both, (X,), "m.pt2")).partition("run_decompositions()")[2]
    assert "multilabel_margin_loss" in advice
    assert "airy_ai" not in advice
    with pytest.raises(package.UnsupportedError, match=r"1 operator is not supported:\n.*airy_ai"):
        package.compile(both, (X,))


@pytest.mark.parametrize("function", HELPED)
def test_compile_decomposes_a_module_and_its_methods(function):
    module = Lambda(function)
    model = package.load(
        package.compile(module, (X,), methods={"other": torch.export.export(module, (X,))})
    )
    torch.testing.assert_close(model(X), module(X))
    torch.testing.assert_close(model.other(X), module(X))


def test_compile_takes_a_tensor_subclass_apart():
    layer = torch.nn.Sequential(torch.nn.Linear(3, 4))
    quantize_(layer, IntxWeightOnlyConfig())
    torch.testing.assert_close(package.load(package.compile(layer, (X,)))(X), layer(X))


def test_decomposing_keeps_the_names_and_the_refusals_of_sizes():
    module = Lambda(lambda m, x: margin_loss(m, x) * (2 if x.shape[0] == 1 else 1))
    sizes = (({0: Dim("rows", max=5)},),)
    model = package.load(package.compile(module, (X,), dynamic_shapes=sizes))
    torch.testing.assert_close(model(X.repeat(2, 1)), module(X.repeat(2, 1)))
    with pytest.raises(package.Error, match="acts differently"):
        model(X[:1])
    with pytest.raises(package.Error, match="rows"):
        model(X.repeat(3, 1))


def test_the_advice_is_dropped_once_it_has_failed():
    def f(m, x):
        y = torch.cond(x.sum() > 0, lambda: m.total.add_(x) + 1, lambda: x * 2)
        return margin_loss(m, y)

    with torch.no_grad(), pytest.raises(package.UnsupportedError, match="margin_loss") as refusal:
        package.compile(Lambda(f, total=torch.zeros(2, 3)), (X,))
    assert "run_decompositions" not in str(refusal.value) + refusal.value.help
    assert "taper ops --supported" in refusal.value.help
