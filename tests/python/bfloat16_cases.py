"""bfloat16, the usual dtype of language models.

Each result is one or two operators away from the inputs, since roundings to 8 bits soon add up.
"""

import torch
import torch.nn.functional as F
from harness import Case, Lambda, case
from torch import nn
from torch.export import Dim

BF16 = torch.bfloat16


def randn(*shape):
    return torch.randn(shape).to(BF16)


def bfloat16_elementwise():
    def f(x, y, wide):
        return (
            x + y, x * y, x / y, x - 0.1, x * 1e30, x * 1e-30, x.exp(), x.tanh(), x.abs().rsqrt(),
            x.sigmoid(), F.silu(x), F.gelu(x), F.gelu(x, approximate="tanh"), x.relu(), x**2,
            x.clamp(-0.3, 0.7), x > y, x == 0.1, torch.where(x > 0, x, y), x.maximum(y),
            x.masked_fill(y > 0, -torch.inf), x * wide, x + wide[0], x + y.half(), x.floor(),
        )  # fmt: skip

    x = randn(3, 37)
    x[0, 0] = 0.1
    return case(f, x, randn(3, 37), torch.randn(37))


def bfloat16_conversions():
    def f(x, wide, whole):
        return (
            wide.to(BF16), whole.to(BF16), x.float(), x.half(), (x * 100).long(), x.bool(),
            x + whole[0], torch.full_like(x, 0.1), torch.arange(250, 270, dtype=BF16),
        )  # fmt: skip

    # The largest float32 rounds up to infinity.
    wide = torch.tensor([1.0001, -0.0, 3.4028e38, torch.nan, -torch.inf])
    return case(f, randn(5), wide, torch.tensor([257, 259, -70001]))


def bfloat16_rounds_to_nearest_even():
    """The results are compared exactly, or are float32, so a rounding that is left out shows."""

    def f(wide, x):
        return wide.to(BF16).float(), wide.to(BF16).float() == wide, (x + wide[2]).float()

    return case(f, torch.tensor([1 + 2**-8, 1 + 3 * 2**-8, 0.25, 1.0001]), randn(9))


def bfloat16_movement():
    def f(x, index):
        return (
            x.t().reshape(-1), x[:, 1::2], x[index], x.flip(0), torch.cat([x, -x], 1),
            x.repeat(2, 1), F.pad(x, (1, 2), value=0.1), x.tril(), x.gather(0, index[:, None]),
            x.index_put((index,), x[:2]), F.embedding(index, x), x.argmax(1), x.topk(2).values,
        )  # fmt: skip

    return case(f, randn(4, 6), torch.tensor([3, 1]))


def bfloat16_sums_do_not_stall():
    """A bfloat16 sum of ones would stop at 256."""

    def f(x, y):
        return (
            x.sum(), x.sum(1), x.mean(1), x.amax(1), x.sum(1, dtype=torch.float32), x @ x.t(),
            y.softmax(-1), y.log_softmax(-1), F.avg_pool2d(x.view(1, 2, 30, 30), 30),
        )  # fmt: skip

    return case(f, (torch.rand(2, 900) + 0.5).to(BF16), randn(2, 900))


def bfloat16_layers():
    def f(m, x, image):
        return (
            m.linear(x), m.norm(x), x @ x.mT, m.convolution(image), m.depthwise(image),
            m.batch_norm(image), m.group_norm(image), F.max_pool2d(image, 2),
            F.interpolate(image, scale_factor=2),
        )  # fmt: skip

    layers = {
        "linear": nn.Linear(48, 20),
        "norm": nn.LayerNorm(48),
        "convolution": nn.Conv2d(8, 16, 3, padding=1),
        "depthwise": nn.Conv2d(8, 8, 3, groups=8),
        "batch_norm": nn.BatchNorm2d(8),
        "group_norm": nn.GroupNorm(2, 8),
    }
    return case(Lambda(f, **layers).to(BF16), randn(2, 7, 48), randn(1, 8, 6, 6))


def bfloat16_decoder_with_a_kv_cache():
    def f(m, x, positions):
        wide = x.float()
        normed = m.gain * (wide * (wide.pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt()).to(BF16)
        m.cache.index_copy_(2, positions, x)
        mask = torch.arange(8) <= positions[:, None]
        return normed, F.scaled_dot_product_attention(x, m.cache, m.cache, mask)

    module = Lambda(f, gain=nn.Parameter(randn(16)), cache=torch.zeros(1, 2, 8, 16, dtype=BF16))
    spans = [(0, 3), (3, 4), (4, 6)]
    calls = [(randn(1, 2, end - start, 16), torch.arange(start, end)) for start, end in spans]
    length = Dim("length", max=7)
    return Case(module, calls, dynamic_shapes=(({2: length}, {0: length}),))


def bfloat16_mutated_input():
    return case(lambda x, y: x[1:].add_(y) * 2, randn(3, 4), torch.randn(4))


CASES = [
    bfloat16_elementwise, bfloat16_conversions, bfloat16_movement, bfloat16_sums_do_not_stall,
    bfloat16_layers, bfloat16_decoder_with_a_kv_cache, bfloat16_mutated_input,
]  # fmt: skip
# A delegate may keep more digits between its operators, so these are for taper's own engines.
EXACT_CASES = [bfloat16_rounds_to_nearest_even]
