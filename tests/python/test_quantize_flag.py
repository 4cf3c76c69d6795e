"""`--quantize`: which layers it takes, what it reports, and that ExecuTorch runs the result."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from harness import Lambda, export, pytorch_results, run, taper
from test_quantized import assert_within, on_executorch
from torch import nn, randn
from torch.nn import functional


def assert_same_on_executorch(call, tolerance=1e-5):
    """The reference leaves activations as they are, as ExecuTorch does."""
    ours, _ = run("m.pte", [call], Path(), "--device", "reference")
    assert_within(on_executorch("m.pte", [call]), ours, tolerance)


def error_on(module, calls, *flags):
    exact = np.concatenate([pytorch_results(module, call)[0] for call in calls])
    ours = np.concatenate([outputs[0] for outputs in run("m.pte", calls, Path(), *flags)[0]])
    return np.linalg.norm(ours - exact) / np.linalg.norm(exact)


def language_model():
    def f(m, ids, position):
        x = m.table(ids) * m.angles[position]
        return m.head(m.up(m.down(x).relu()) + x)

    torch.manual_seed(0)
    layers = {"table": nn.Embedding(200, 64), "head": nn.Linear(64, 200, bias=False)}
    layers["head"].weight = layers["table"].weight
    module = Lambda(f, down=nn.Linear(64, 40), up=nn.Linear(40, 64), angles=randn(30, 64), **layers)
    return module, (torch.randint(200, (1, 6)), torch.arange(6))


@pytest.mark.parametrize("backend", ["portable", "xnnpack"])
@pytest.mark.parametrize(("format", "largest_error"), [("int8", 0.015), ("int4", 0.15)])
def test_quantize_reports_what_it_saves_and_costs(backend, format, largest_error):
    module, call = language_model()
    export(module, call, "m.pt2")
    done = taper(
        "compile", "m.pt2", "-o", "m.pte", "--quantize", format, "--backend", backend, "--json"
    )
    report = json.loads(done.stdout)["quantized"]

    # The tied table counts once, and keeps 8 bits. The angles are no layer's.
    # Rows of 40 make no groups.
    assert report["weights"] == 3
    assert report["bytes_before"] == 4 * 64 * (200 + 40 + 40)
    grouped = 40 * (64 + 4 if format == "int8" else 32 + 2 * 2)
    assert report["bytes_after"] == 200 * (64 + 4) + grouped + 64 * (40 + 4)
    assert ("no multiple of 32" in done.stderr) == (format == "int4")

    assert largest_error / 10 < error_on(module, [call], "--device", "reference") < largest_error
    assert report["output_error"] == pytest.approx(error_on(module, [call]), rel=0.01)
    assert_same_on_executorch(call, 2e-3 if backend == "xnnpack" else 1e-5)


def test_a_tied_weight_is_stored_once():
    export(*language_model(), "m.pt2")
    report = json.loads(
        taper("compile", "m.pt2", "-o", "m.pte", "--quantize", "int8", "--json").stdout
    )
    others = 4 * (30 * 64 + 40 + 64) + 8 * (200 + 40 + 64)
    assert report["weight_bytes"] < report["quantized"]["bytes_after"] + others + 100


def quantize(*arguments):
    done = taper("compile", *arguments, "-o", "m.pte", "--quantize", "int8", "--json")
    return json.loads(done.stdout)["quantized"], done.stderr


def test_quantize_counts_a_weight_of_two_archives_once():
    export(*language_model(), "m.pt2")
    export(*language_model(), "same.pt2")
    assert quantize("m.pt2", "--method", "other=same.pt2") == quantize("m.pt2")


def test_quantize_measures_no_error_where_that_would_mean_nothing():
    noisy = Lambda(lambda m, x: m.layer(x) + torch.randn_like(x), layer=nn.Linear(40, 40))
    export(noisy, (randn(2, 40),), "noisy.pt2")
    export(nn.Embedding(40, 40), (torch.tensor([77]),), "failing.pt2")
    for source in ["noisy.pt2", "failing.pt2"]:
        report, _ = quantize(source)
        assert (report["weights"], report.get("output_error")) == (1, None)


def test_quantize_says_when_there_is_nothing_to_do(source):
    assert (
        "nothing was quantized"
        in taper("compile", source, "-o", "m.pte", "--quantize", "int4").stderr
    )
    assert "int8" in taper("compile", source, "-o", "m.pte", "--quantize", "int3", status=2).stderr


def normalized_filter():
    norm = nn.BatchNorm2d(64)
    norm.running_var.uniform_(0.1, 4)
    return nn.Sequential(nn.Conv2d(32, 64, 3, padding=1), norm), (randn(1, 32, 6, 6),)


def with_weight(function, *shape):
    return Lambda(lambda m, x: function(x, m.weight), weight=nn.Parameter(randn(*shape)))


def einsum(equation, *shape):
    return with_weight(lambda x, weight: torch.einsum(equation, x, weight), *shape)


def sequence_of(layer):
    return Lambda(lambda m, x: m.layer(x)[0], layer=layer), (randn(5, 2, 64),)


def branches():
    def f(m, x):
        return torch.cond(x.sum() > 0, lambda x: m.a(x), lambda x: m.b(x), (x,))

    return Lambda(f, a=nn.Linear(128, 128), b=nn.Linear(128, 128)), (randn(2, 128),)


LAYERS = {
    "convolution": normalized_filter,
    "grouped": lambda: (nn.Conv1d(128, 128, 3, groups=2), (randn(1, 128, 9),)),
    "transposed": lambda: (nn.ConvTranspose2d(64, 32, 3, 2), (randn(1, 64, 4, 4),)),
    "grouped_transposed": lambda: (nn.ConvTranspose1d(64, 128, 4, groups=2), (randn(1, 64, 4),)),
    "lstm": lambda: sequence_of(nn.LSTM(64, 128, bidirectional=True)),
    "gru": lambda: sequence_of(nn.GRU(64, 128)),
    "branches": branches,
    "bag": lambda: (nn.EmbeddingBag(300, 128), (torch.randint(300, (3, 4)),)),
    "einsum": lambda: (einsum("bti,ihd->bthd", 128, 4, 32), (randn(2, 3, 128),)),
    "einsum_by_head": lambda: (einsum("bhi,hio->bho", 4, 128, 32), (randn(3, 4, 128),)),
    "weight_first": lambda: (with_weight(lambda x, w: w @ x, 96, 128), (randn(2, 128, 5),)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_each_kind_of_layer_shrinks_with_or_without_its_origins(name):
    torch.manual_seed(0)
    module, call = LAYERS[name]()
    export(module, call, "m.pt2")
    plain = json.loads(taper("compile", "m.pt2", "-o", "plain.pte", "--strip", "--json").stdout)
    for format, share, largest_error in [("int4", 0.33, 0.15), ("int8", 0.33, 0.02)]:
        reports = [
            json.loads(taper("compile", file, "-o", "m.pte", "--quantize", format, "--json").stdout)
            for file in ["plain.pte", "m.pt2"]
        ]
        assert reports[0]["quantized"]["bytes_after"] == reports[1]["quantized"]["bytes_after"]
        assert reports[1]["weight_bytes"] < share * plain["weight_bytes"]
        assert 0 < error_on(module, [call]) < largest_error
        assert_same_on_executorch(call)


def test_tables_that_a_formula_made_stay_exact():
    steps = torch.arange(64.0)
    fourier = torch.cos(steps[:, None] * steps * (2 * torch.pi / 64))
    tables = {
        "fourier": fourier,
        "windowed": fourier * torch.hann_window(64),
        "angles": torch.sin(steps[:, None] * 1e4 ** (-steps / 64)),
        "mask": torch.ones(64, 64).tril() / (steps[:, None] + 1),
        "signs": randn(64, 64).sign() / 8,
        "cubic": functional.interpolate(torch.eye(64)[None, None], (64, 100), mode="bicubic")[0, 0],
    }

    def f(m, x, ids):
        filtered = functional.conv1d(x[:, None], m.windowed[:, None])
        products = [x @ m.fourier, x @ m.mask, x @ m.signs, x @ m.cubic]
        return filtered, functional.embedding(ids, m.angles), *products, m.layer(x)

    module = Lambda(f, layer=nn.Linear(64, 48), **tables)
    export(module, (randn(2, 64), torch.arange(3)), "m.pt2")
    assert quantize("m.pt2")[0]["bytes_before"] == 4 * 64 * 48


def test_a_layer_with_outliers_gets_scales_in_groups():
    torch.manual_seed(0)
    layer, x = nn.Sequential(nn.Tanh(), nn.Linear(512, 32, bias=False)), randn(8, 512)
    layer[1].weight.data[:, 0] = 3
    x[:, 0] = 0
    export(layer, (x,), "m.pt2")
    assert quantize("m.pt2")[0]["bytes_after"] == 32 * (512 + 2 * 16)
    assert error_on(layer, [(x,)]) < 0.1  # One scale for a row gives 0.26.
    assert_same_on_executorch((x,))


def test_a_filters_errors_cancel_on_a_smooth_image():
    torch.manual_seed(0)
    layer = nn.Conv2d(16, 32, 5, bias=False)
    call = (functional.interpolate(randn(1, 16, 3, 3), (30, 30), mode="bicubic"),)
    export(layer, call, "m.pt2")
    quantize("m.pt2")
    assert error_on(layer, [call], "--device", "reference") < 0.002  # Nearest rounding gives 0.004.
