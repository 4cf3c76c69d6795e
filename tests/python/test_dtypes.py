"""Complex, uint16, uint32 and float8 tensors in files, at the command line and in Python."""

import pickle

import numpy as np
import pytest
import taper as package
import torch
from dtype_cases import FLOAT8, crandn, unsigned
from harness import Lambda, assert_match, export, failure, pytorch_results, run, taper
from torchao.quantization import Float8WeightOnlyConfig, quantize_

DTYPES = [torch.complex64, torch.complex128, torch.uint16, torch.uint32, *FLOAT8]


def sample(dtype, *shape):
    if dtype.is_complex:
        return crandn(*shape, dtype=dtype)
    return torch.randn(shape).to(dtype) if dtype.is_floating_point else unsigned(dtype, *shape)


def name_of(dtype):
    return str(dtype).removeprefix("torch.")


def transposer(dtype, folder):
    x = sample(dtype, 2, 3)
    return x, export(Lambda(lambda _, x: x.T), (x,), folder / "model.pt2")


@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
def test_the_command_runs_examples_and_random_inputs(tmp_path, dtype):
    x, source = transposer(dtype, tmp_path)
    taper("run", source, "-o", tmp_path / "out")
    expected = x.T.float() if dtype in FLOAT8 else x.T
    np.testing.assert_array_equal(np.load(tmp_path / "out/output0.npy"), expected, strict=False)

    program = tmp_path / "model.pte"
    taper("compile", source, "-o", program, "--etrecord", tmp_path / "record")
    assert f"output0: {name_of(dtype)}[3, 2]" in taper("run", program).stdout
    assert name_of(dtype) in taper("inspect", program, "--json").stdout
    taper("check", program, "--against", source)


def test_a_complex_array_may_have_either_byte_order_and_axis_order(tmp_path):
    z, source = transposer(torch.complex128, tmp_path)
    np.save(tmp_path / "z.npy", np.asfortranarray(z.numpy().astype(">c16")))
    taper("run", source, "-i", tmp_path / "z.npy", "-o", tmp_path / "out")
    np.testing.assert_array_equal(np.load(tmp_path / "out/output0.npy"), z.T)


def test_an_encoding_does_not_pass_for_its_dtype(tmp_path):
    z, source = transposer(torch.complex64, tmp_path)
    np.save(tmp_path / "pairs.npy", torch.view_as_real(z))
    message = failure("run", source, "-i", tmp_path / "pairs.npy")
    assert "input 0 ('inputs_0') is float32[2, 3, 2], but complex64[2, 3] is expected" in message


def test_check_finds_a_wrong_imaginary_part(tmp_path):
    z = crandn(2, 3)
    source = export(Lambda(lambda _, z: z * 2), (z,), tmp_path / "source.pt2")
    other = export(Lambda(lambda _, z: z.conj_physical() * 2), (z,), tmp_path / "other.pt2")
    assert "6 of 12 elements differ" in taper("check", other, "--against", source, status=1).stdout


def test_a_float8_weight_stays_in_eight_bits(tmp_path):
    def f(m, x):
        return torch.nn.functional.linear(x, m.weight.to(x.dtype) * m.scales)

    module = Lambda(f, weight=sample(FLOAT8[0], 256, 512), scales=torch.rand(256, 1))
    source = export(module, (torch.randn(1, 512),), tmp_path / "model.pt2")
    taper("compile", source, "-o", tmp_path / "model.pte")
    assert (tmp_path / "model.pte").stat().st_size < 1.1 * module.weight.numel()
    taper("check", tmp_path / "model.pte", "--against", source)


def test_the_float8_weights_of_torchao_stay_in_eight_bits(tmp_path):
    module, inputs = torch.nn.Sequential(torch.nn.Linear(256, 512)), (torch.randn(2, 256),)
    quantize_(module, Float8WeightOnlyConfig())
    program = tmp_path / "model.pte"
    taper("compile", export(module, inputs, tmp_path / "model.pt2"), "-o", program)
    assert program.stat().st_size < 1.1 * 256 * 512
    assert_match(run(program, [inputs], tmp_path)[0], [pytorch_results(module, inputs)])


def test_a_norm_of_singular_values_is_not_taken_from_magnitudes(tmp_path):
    module = Lambda(lambda _, z: torch.linalg.norm(z, 2))
    source = export(module, (crandn(3, 3),), tmp_path / "model.pt2")
    assert "not supported for complex numbers" in failure("run", source)


@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
def test_python_takes_and_gives_the_dtype(tmp_path, dtype):
    x, source = transposer(dtype, tmp_path)
    model = package.load(source)
    assert model.forward.inputs[0].dtype == name_of(dtype)
    strided = x.T.contiguous().T
    buffer = torch.empty(3, 2, dtype=dtype)
    model.forward.run(x, out=[buffer])
    for result in (model(strided), buffer):
        assert result.dtype == dtype
        assert torch.equal(result.view(torch.uint8), x.T.contiguous().view(torch.uint8))
    array = (x.float() if dtype in FLOAT8 else x).numpy()
    np.testing.assert_array_equal(model(array), array.T, strict=True)


def test_python_tells_bits_from_integers(tmp_path):
    x, source = transposer(torch.uint16, tmp_path)
    with pytest.raises(package.InvalidArgumentError, match=r"is bfloat16\[2, 3\], but uint16"):
        package.load(source)(x.view(torch.bfloat16))
    x, source = transposer(FLOAT8[0], tmp_path)
    with pytest.raises(package.InvalidArgumentError, match=r"is uint8\[2, 3\], but float8_e4m3fn"):
        package.load(source)(x.view(torch.uint8))


@pytest.mark.parametrize("dtype", [*DTYPES, torch.bfloat16], ids=name_of)
def test_state_survives_a_snapshot_and_a_pickle(tmp_path, dtype):
    def delay(m, x):
        before = m.last.clone()
        m.last.copy_(x)
        return before

    first, second = sample(dtype, 4), sample(dtype, 4).roll(1)
    module = Lambda(delay, last=torch.zeros(4, dtype=dtype))
    model = package.load(export(module, (first,), tmp_path / "model.pt2"))
    model(first)
    snapshot, copy = model.snapshot(), pickle.loads(pickle.dumps(model))
    model(second)
    model.restore(snapshot)
    for each in (model, copy):
        assert torch.equal(each(second).view(torch.uint8), first.view(torch.uint8))


def test_a_lazily_conjugated_buffer_is_compiled_with_its_values():
    module, x = Lambda(lambda m, x: x * m.z, z=crandn(3).conj()), crandn(3)
    torch.testing.assert_close(package.load(package.compile(module, (x,)))(x), module(x))


def test_a_long_complex_product_keeps_its_phase():
    x = -torch.ones(3000, dtype=torch.complex64)
    model = package.load(package.compile(Lambda(lambda _, x: x.prod()), (x,)))
    assert abs(model(x) - 1) < 1e-6
