"""`--calibrate`, `--keep` and `--max-error`, and refusing a result that is of no use."""

import json
import os
import pty
import subprocess
from pathlib import Path

import numpy as np
import pytest
import taper as package
import torch
from harness import BUILD, Lambda, export, failure, pytorch_results, run, save_calls, taper
from test_quantize_flag import assert_same_on_executorch, error_on
from test_quantized import assert_within, on_executorch
from torch import nn, randn


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def prepare(module, calls, **options):
    export(module, calls[0], "m.pt2", **options)
    Path("samples").mkdir()
    save_calls(calls, Path("samples"))


def compile_with(*flags):
    """What the report says of quantizing, with the warnings."""
    report = json.loads(taper("compile", "m.pt2", "-o", "m.pte", "--json", *flags).stdout)
    return report["quantized"] | {"warnings": " ".join(report["warnings"])}


def correlated(count, *shape, mean=0.0):
    """Calls whose last axis lies near a few directions, as real activations do."""
    directions = randn(6, shape[-1])
    return [(randn(*shape[:-1], 6) @ directions + 0.1 * randn(shape) + mean,) for _ in range(count)]


def network():
    return nn.Sequential(nn.Linear(64, 96), nn.GELU(), nn.Linear(96, 128), nn.Linear(128, 32))


def gain_of_calibrating(module, calls, format="int4", **options):
    """On calls that the compiler has not seen."""
    prepare(module, calls[4:], **options)
    compile_with("--quantize", format)
    plain = error_on(module, calls[:4])
    report = compile_with("--quantize", format, "--calibrate", "samples")
    assert (report["calibrated"], report["samples"]) == (True, len(calls[4:]) // 4)
    assert_same_on_executorch(calls[0])
    return plain / error_on(module, calls[:4])


def test_weights_are_rounded_against_their_inputs():
    calls = [(x[: 40 + k],) for k, (x,) in enumerate(correlated(16, 60, 64))]
    sizes = ({0: torch.export.Dim("rows", max=64)},)
    assert gain_of_calibrating(network(), calls, dynamic_shapes=sizes) > 2


def test_a_model_of_16_bit_floats_is_too():
    calls = correlated(16, 60, 64)
    module = Lambda(lambda m, x: m.layers(x.bfloat16()).float(), layers=network().bfloat16())
    prepare(module, calls[4:])
    errors = []
    for flags in [(), ("--calibrate", "samples")]:
        compile_with("--quantize", "int4", *flags)
        errors.append(error_on(module, calls[:4]))
    assert errors[0] > 2 * errors[1]


def test_a_weight_on_the_left_is_too():
    module = Lambda(lambda m, x: m.weight @ x, weight=nn.Parameter(randn(48, 64)))
    assert gain_of_calibrating(module, [(x.mT,) for (x,) in correlated(16, 2, 40, 64)]) > 2


def test_filters_are_rounded_against_their_windows():
    """Stripes are unlike the smooth images that rounding without samples expects."""
    layer = nn.Conv2d(8, 32, (3, 5), stride=(1, 2), padding=(1, 0), dilation=(2, 1))
    layer.weight.data[:, 0, 0, 0] = 2  # So that the weights' error outweighs the activations'.
    stripes = torch.tensor([1.0, -1]).repeat(20) * (torch.arange(8) > 0)[:, None, None]
    calls = [(stripes * randn(2, 1, 36, 1),) for _ in range(12)]
    assert gain_of_calibrating(layer, calls, "int8") > 2


def test_the_bias_makes_up_for_the_mean_error():
    layer, calls = nn.Linear(64, 64), [(randn(50, 64) + 10,) for _ in range(12)]
    assert gain_of_calibrating(layer, calls) > 4


@pytest.mark.parametrize("is_shared", [False, True])
def test_large_inputs_are_smoothed_only_if_no_other_node_reads_them(is_shared):
    def f(m, x):
        x = m.norm(x)
        return m.a(x) + m.b(x) + (x / m.sizes if is_shared else 0)

    sizes = torch.ones(64).index_fill(0, torch.tensor([3, 40]), 60)
    module = Lambda(f, norm=nn.LayerNorm(64), a=nn.Linear(64, 64), b=nn.Linear(64, 64), sizes=sizes)
    module.norm.weight.data, module.norm.bias.data = sizes.clone(), sizes / 4
    module.a.weight.data /= sizes
    module.b.weight.data /= sizes
    calls = [(randn(2, 40, 64),) for _ in range(12)]
    prepare(module, calls[4:])
    compile_with("--quantize", "int8", "--calibrate", "samples")
    low, high = (0.02, 0.2) if is_shared else (0, 0.02)
    assert low < error_on(module, calls[:4]) < high


def test_samples_run_in_order_on_one_state():
    """The layer sees only the call before, so from a fresh state it would learn nothing."""

    def f(m, x):
        y = m.layer(m.last)
        m.last.copy_(x)
        return y

    prepare(Lambda(f, layer=nn.Linear(64, 64), last=torch.zeros(60, 64)), correlated(12, 60, 64))
    report = compile_with("--quantize", "int4", "--calibrate", "samples")
    assert report["calibrated"]
    assert 0 < report["output_error"] < 0.03


def test_a_model_is_calibrated_a_few_layers_at_a_time_when_memory_is_short():
    module = nn.Sequential(*(nn.Linear(256, 256, bias=False) for _ in range(12)))
    calls = correlated(12, 100, 256)
    prepare(module, calls)
    plain = compile_with("--quantize", "int4")
    report = compile_with("--quantize", "int4", "--calibrate", "samples", "--memory-limit", "24MiB")
    assert report["output_error"] < plain["output_error"] / 2


def test_a_calibration_that_misleads_is_dropped():
    layer, calls = nn.Linear(64, 64), correlated(8, 200, 64)
    calls[3] = calls[7] = (randn(200, 64),)
    prepare(layer, calls)
    compile_with("--quantize", "int4")
    plain = error_on(layer, [calls[3]])
    report = compile_with("--quantize", "int4", "--calibrate", "samples")
    assert not report["calibrated"]
    assert "did not lower the error" in report["warnings"]
    assert report["output_error"] == pytest.approx(plain, rel=1e-3)


def test_xnnpack_gets_integer_convolutions_from_samples():
    def f(m, x):
        x = m.pool(m.stem(x).relu())
        x = torch.cat([(m.wide(x) + x).relu(), m.depthwise(x)], 1)
        return m.head(m.last(x).mean((2, 3)))

    module = Lambda(
        f,
        stem=nn.Conv2d(3, 32, 3),
        pool=nn.MaxPool2d(2),
        wide=nn.Conv2d(32, 32, 3, padding=1),
        depthwise=nn.Conv2d(32, 32, 3, padding=1, groups=32),
        last=nn.Conv2d(64, 64, 3),
        head=nn.Linear(64, 20),
    )
    module.wide.weight.data[5] *= 1e-12  # As weight decay leaves some channels.
    calls = [(randn(1, 3, 18, 18),) for _ in range(9)]
    prepare(module, calls[1:])
    flags = ("--quantize", "int8", "--backend", "xnnpack")
    plain = compile_with(*flags)
    assert (plain["weights"], "stay floats" in plain["warnings"]) == (1, True)
    size = Path("m.pte").stat().st_size

    report = compile_with(*flags, "--calibrate", "samples")
    assert (report["weights"], report["warnings"]) == (5, "")
    assert Path("m.pte").stat().st_size < size / 3
    assert error_on(module, calls[:1]) < 0.03
    assert_within(on_executorch("m.pte", calls[:1]), [pytorch_results(module, calls[0])], 0.03)
    tight = compile_with(*flags, "--calibrate", "samples", "--max-error", plain["output_error"] / 9)
    assert tight["weights"] == 0


def test_a_few_layers_that_cause_most_of_the_error_get_16_bits():
    """The first takes a large offset out of its input."""
    module = nn.Sequential(nn.Linear(32, 32), nn.Linear(32, 512), nn.Linear(512, 256))
    module[0].bias.data = -100 * module[0].weight.data.sum(1)
    call = (randn(8, 32) + 100,)
    prepare(module, [call])
    report = compile_with("--quantize", "int8")
    assert (report["weights_by_bits"], report["activation_bits"]) == ({"8": 2, "16": 1}, 8)
    assert error_on(module, [call]) < 0.05


def test_activations_get_16_bits_if_8_are_too_few():
    layer = nn.Linear(64, 64)
    layer.weight.data[:, ::8] = 0
    x = randn(8, 64)
    x[:, ::8] *= 200
    prepare(layer, [(x,)])
    assert compile_with("--quantize", "int8")["activation_bits"] == 16
    assert error_on(layer, [(x,)]) < 0.03


def test_an_int8_language_model_has_16_bit_activations():
    def bits(outputs, *flags):
        module = nn.Sequential(nn.Embedding(200, 64), nn.Linear(64, outputs))
        export(module, (torch.randint(200, (1, 9)),), "m.pt2")
        return compile_with("--quantize", *flags)["activation_bits"]

    assert bits(200, "int8") == 16
    assert bits(100, "int8") == bits(200, "int4") == bits(200, "int8", "--max-error", 0.1) == 8


def test_max_error_buys_exactness_with_size():
    module, calls = network(), [(randn(30, 64),) for _ in range(4)]
    prepare(module, calls)
    sizes, widths = [], set()
    for limit in [0.5, 0.08, 0.02, 0.002, 1e-4]:
        report = compile_with("--max-error", limit, "--calibrate", "samples")
        assert error_on(module, calls[3:]) <= limit
        assert_same_on_executorch(calls[0])
        sizes.append(report["bytes_after"] - report["bytes_before"])
        widths |= set(report["weights_by_bits"])
    assert sizes == sorted(set(sizes))
    assert widths == {"4", "8", "16"}
    assert "no mix stays within" in report["warnings"]
    assert compile_with("--quantize", "int8", "--max-error", 0.5)["weights_by_bits"] == {"8": 3}


def test_tables_and_filters_can_have_16_bits():
    module = nn.Sequential(nn.Embedding(200, 64), nn.Conv1d(40, 64, 3))
    call = (torch.randint(200, (1, 40)),)
    prepare(module, [call])
    assert compile_with("--max-error", 5e-4)["weights_by_bits"] == {"16": 2}
    assert Path("m.pte").stat().st_size < 0.6 * 4 * 64 * (200 + 120)
    assert error_on(module, [call]) <= 5e-4
    assert_same_on_executorch(call)


def test_max_error_widens_the_layer_that_matters():
    def f(m, x):
        return m.loud(x) + 0.01 * (m.a(x) + m.b(x))

    layers = {name: nn.Linear(64, 64) for name in ["a", "loud", "b"]}
    prepare(Lambda(f, **layers), [(randn(30, 64),)])
    report = compile_with("--max-error", 0.02)
    assert report["weights_by_bits"] == {"4": 2, "8": 1}
    assert (report["costliest"][0]["name"], report["costliest"][0]["bits"]) == ("loud", 8)


def test_the_report_gives_the_agreement_and_the_costliest_layers():
    module, calls = network(), [(randn(200, 64),) for _ in range(4)]
    prepare(module, calls)
    flags = ("--quantize", "int4", "--calibrate", "samples")
    report = compile_with(*flags)
    [[ours]], _ = run("m.pte", calls[3:], Path())
    same = np.mean(ours.argmax(1) == pytorch_results(module, calls[3])[0].argmax(1))
    assert 0.5 < report["agreement"] == pytest.approx(same)
    costs = [layer["output_error"] for layer in report["costliest"]]
    assert np.linalg.norm(costs) == pytest.approx(report["output_error"], rel=0.2)
    text = taper("compile", "m.pt2", "-o", "m.pte", *flags).stdout
    assert f"{100 * same:.1f}% of the top choices" in text


def test_keep_spares_modules_by_name():
    module = nn.Sequential(network(), nn.Linear(32, 64))
    prepare(module, [(randn(2, 64),)])
    for patterns, left in [(["0"], {"1"}), (["*.2", "1"], {"0.0", "0.3"})]:
        flags = [word for pattern in patterns for word in ("--keep", pattern)]
        report = compile_with("--quantize", "int8", *flags)
        assert {layer["name"] for layer in report["costliest"]} == left
    said = failure("compile", "m.pt2", "-o", "m.pte", "--quantize", "int8", "--keep", "2")
    assert "no module '2'" in said


def test_a_useless_result_is_written_only_on_request():
    module = Lambda(lambda m, x: torch.sin(20 * m.layer(x)), layer=nn.Linear(64, 64))
    prepare(module, [(randn(8, 64),)])
    said = failure("compile", "m.pt2", "-o", "m.pte", "--quantize", "int4")
    assert "too much to use" in said
    assert "--max-error" in said
    assert not Path("m.pte").exists()
    assert compile_with("--quantize", "int4", "--max-error", 2)["output_error"] > 0.5


def test_bad_samples_and_flags_get_clear_errors():
    prepare(nn.Linear(64, 64), [(randn(2, 64),)])
    Path("empty").mkdir()
    np.savez("narrow.npz", np.zeros((2, 5), "f4"))
    np.savez("nan.npz", np.full((2, 64), np.nan, "f4"))
    np.save("loose.npy", np.zeros((2, 64), "f4"))
    for flags, words in [
        (["--calibrate", "empty"], "no .npz in empty"),
        (["--calibrate", "missing"], "missing"),
        (["--calibrate", "narrow.npz", "--calibrate", "samples"], "narrow.npz"),
        (["--calibrate", "nan.npz"], "nan.npz: a sample must not have a NaN"),
        (["--calibrate", "loose.npy"], "a sample is a .npz"),
        (["--max-error", "0"], "above 0"),
        (["--max-error", "nan"], "above 0"),
    ]:
        assert words in failure("compile", "m.pt2", "-o", "m.pte", "--quantize", "int8", *flags)
    assert "need --quantize" in failure("compile", "m.pt2", "-o", "m.pte", "--calibrate", "samples")
    taper("compile", "m.pt2", "-o", "plain.pte")
    assert "--calibrate" in failure("compile", "plain.pte", "-o", "m.pte", "--max-error", 0.1)


def test_progress_is_shown_only_on_a_terminal():
    prepare(network(), correlated(4, 20, 64))
    words = ["compile", "m.pt2", "-o", "m.pte", "--quantize", "int4", "--calibrate", "samples"]
    assert taper(*words).stderr == ""
    screen, terminal = pty.openpty()
    subprocess.run([BUILD / "taper", *words], stderr=terminal, check=True, timeout=60)
    assert b"\rcalibrating [##" in os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)


def test_python_takes_calls_and_paths():
    module, calls = network(), correlated(8, 20, 64)
    prepare(module, calls)
    wanted = compile_with("--quantize", "int4", "--calibrate", "samples", "--keep", "3")
    del wanted["warnings"]

    def reusing_a_buffer():
        buffer = torch.empty(20, 64)
        return ((buffer.copy_(x),) for (x,) in calls)

    mixed = ["samples/call0.npz", {"input": calls[1][0]}, calls[2][0].numpy(), *calls[3:]]
    for calibrate in [reusing_a_buffer(), "samples", mixed]:
        compiled = package.compile(module, calls[0], quantize="int4", calibrate=calibrate, keep="3")
        assert compiled.report["quantized"] == wanted
    assert package.compile("m.pt2", max_error=0.02).report["quantized"]["output_error"] <= 0.02
    for calibrate, words in [([], "no calls"), (calls[0][0], "several"), ([randn(3)], r"\[0\]")]:
        with pytest.raises(package.InvalidArgumentError, match=words):
            package.compile("m.pt2", quantize="int8", calibrate=calibrate)
