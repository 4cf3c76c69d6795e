"""Results that must be exact, where a tolerance would hide the fault."""

import numpy as np
import pytest
import torch
from executorch.runtime import Runtime
from harness import Lambda, export, failure, pytorch_results, run, taper
from torch import fft, nn


def on_both_runtimes(module, inputs, folder):
    taper("compile", export(module, inputs, "model.pt2"), "-o", "model.pte")
    method = Runtime.get().load_program("model.pte").load_method("forward")
    ours = run("model.pte", [inputs], folder)[0][0]
    return ours, [result.numpy() for result in method.execute(inputs)]


@pytest.mark.parametrize("shape", [(6, 10), (4, 402), (2, 1042), (5, 7)])
def test_the_real_bins_of_a_real_signal_have_pytorchs_phase(shape, tmp_path):
    def phases(_, x):
        n = x.shape[-1]
        lines = [fft.fft(x), fft.rfft(x), fft.ifft(x), fft.ihfft(x)]
        lines += [torch.stft(x, n, n, center=False, onesided=False, return_complex=True)[..., 0]]
        planes = [fft.fft2(x), fft.rfft2(x), fft.ifft2(x)]
        rows, columns = ([0, size // 2][: 2 - size % 2] for size in x.shape)
        return [z.angle()[:, columns] for z in lines + [z[rows] for z in planes]]

    # Each real bin is negative, so that the sign of its imaginary zero decides the phase.
    x = 0.01 * torch.randn(shape)
    x[0, 0], x[1:, 0] = -100, -1
    expected = pytorch_results(Lambda(phases), (x,))
    # In two dimensions PyTorch leaves rounding errors there, at some lengths.
    expected[-3:] = np.abs(expected[-3:])
    for results in on_both_runtimes(Lambda(phases), (x,), tmp_path):
        for k, (got, wanted) in enumerate(zip(results, expected, strict=True)):
            np.testing.assert_allclose(got, wanted, 1e-6, err_msg=f"output {k}")


def test_random_integers_fill_any_range_evenly(tmp_path):
    ranges = [(0, 2**62), (-(2**63), 2**63 - 1), (2**62, 2**62 + 6), (-(2**40), 2**41), (-3, 3)]
    module = Lambda(lambda _, x: [torch.randint_like(x, *ends) for ends in ranges])
    for results in on_both_runtimes(module, (torch.zeros(20000, dtype=torch.int64),), tmp_path):
        for (low, high), draws in zip(ranges, results, strict=True):
            offsets = [int(draw) - low for draw in draws]
            assert 0 <= min(offsets) <= max(offsets) < high - low
            for thirds in [k % 3 for k in offsets], [3 * k // (high - low) for k in offsets]:
                np.testing.assert_allclose(np.bincount(thirds) / 20000, [1 / 3] * 3, atol=0.025)
            assert abs(np.mean(draws % 2) - 0.5) < 0.025


def test_a_scaled_count_is_exact(tmp_path):
    counter = nn.Conv2d(32, 32, 3, padding=1, bias=False)
    nn.init.ones_(counter.weight)
    module = Lambda(
        lambda self, x: [
            self.counter(x) / 288,
            nn.functional.conv2d(1 - x, self.counter.weight.sign(), padding=1) * 0.1,
        ],
        counter=counter,
    )
    mask = torch.ones(1, 32, 32, 32)
    mask[..., 9:20, 9:20] = 0
    expected = pytorch_results(module, (mask,))
    for results in on_both_runtimes(module, (mask,), tmp_path):
        np.testing.assert_array_equal(results, expected)


@pytest.mark.parametrize(
    "layer",
    [
        lambda x: nn.functional.conv2d(x, x[..., :1, :1] % 5),
        lambda x: nn.functional.max_pool2d(x, 2),
        lambda x: nn.functional.avg_pool2d(x, 2),
    ],
)
def test_integer_images_are_exact_or_refused(layer, tmp_path):
    module = Lambda(lambda _, x: layer(x))
    x = torch.full((1, 1, 2, 2), 2**50 + 3)
    for results in on_both_runtimes(module, (x,), tmp_path):
        np.testing.assert_array_equal(results, pytorch_results(module, (x,)))
    np.save("large.npy", x.numpy() * 16 + 1)
    assert "2**53" in failure("run", "model.pte", "-i", "large.npy")
