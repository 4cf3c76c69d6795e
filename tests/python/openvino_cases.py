"""Cases in which OpenVINO's layers mean something else than PyTorch's operators."""

import torch
from harness import Case, Lambda, case
from torch import nn
from torch.export import Dim
from torch.nn import functional

CASES = []


def listed(make):
    CASES.append(make)
    return make


def channels_last(x):
    return x.contiguous(memory_format=torch.channels_last)


@listed
def copies_that_change_the_layout():
    def f(m, x):
        y = m.conv(channels_last(x))
        return y.contiguous(), channels_last(y).flatten(1) * 2, y.mT.clone() + 1

    return case(Lambda(f, conv=nn.Conv2d(3, 4, 3)), torch.randn(2, 3, 6, 7))


@listed
def floor_division():
    def f(x, y, k, n):
        small = (x > 0).sum(0) - 3
        pairs = [(x * 10, y), (x * 10, k), (k, y), (n, k), (small, 3), (small, -2), (y * 10, y)]
        return [a // b for a, b in pairs], [a % b for a, b in pairs[3:6]], (small // 3) * x

    y = torch.tensor([0.1, -0.1, 0.7, -3.0, 2.5])
    k = torch.tensor([2, -2, 3, -7, 1])
    return case(f, torch.randn(6, 5), y, k, torch.tensor([7, 7, -7, -(2**40) - 1, 2**24 + 1]))


@listed
def reductions_of_bools_and_small_integers_widen():
    def f(x, u, i):
        flags = x.tanh() > -0.9
        sums = [t.sum(1) for t in (flags, u, i)] + [t.cumsum(1) for t in (flags, u, i)]
        others = u[:, :5].prod(1), flags.any(1), flags.all(1), flags.amax(1), i.amin(1), u.argmax(1)
        return sums, others, x[:, 0] + u.sum(1) + i.sum(1), u + u

    u = torch.randint(100, 256, (3, 300), dtype=torch.uint8)
    return case(f, torch.randn(3, 300), u, torch.randint(-128, -50, (3, 300), dtype=torch.int8))


@listed
def integers_beyond_what_a_float_holds():
    def f(x, n, m):
        return (
            x * (n > m),
            n + m,
            torch.where(x > 0, n, m),
            n.sum(),
            n.view(2, 2).sum(0),
            n.to(torch.uint8),
            x.int(),
        )

    n = torch.tensor([2**24 + 1, 2**31 + 5, -(2**45), 2**62])
    return case(f, torch.tensor([1.7, -2.7, 0.5, -0.5]), n, n - 1)


@listed
def cumulative_sums_of_constants():
    def f(m, unused, x):
        positions = torch.ones(1, 6, dtype=torch.int64).cumsum(1) - 1
        return x + m.table(positions) + m.steps.cumsum(0), positions

    module = Lambda(f, table=nn.Embedding(6, 4), steps=torch.randn(4))
    return case(module, torch.randn(2), torch.randn(1, 6, 4))


@listed
def indexing_by_a_mask():
    def f(x):
        y = x * 2
        return y[y > 0].exp(), y[x[:, 0] > 0] + 1

    module = Lambda(lambda _, x: f(x))
    return Case(module, [(torch.randn(4, 5) + shift,) for shift in (0, -50, 50)])


@listed
def indexing_after_index_put():
    def f(x, rows, values):
        y = (x + 1).index_put((rows,), values * 2)
        z = y.index_put((torch.tensor([3, 0, 3]),), values.tanh(), accumulate=True)
        return y[rows] * 3, z[torch.tensor([-1, 0]), torch.tensor([2, -3])].sin()

    return case(f, torch.randn(5, 4), torch.tensor([4, -4, 2]), torch.randn(3, 4))


@listed
def outputs_that_are_inputs():
    def f(x, y):
        z = x.relu()
        return x, y.clone(), z, z, z.view(-1), x * 1, x.view(3, 2), (y + 0).half().float() > 9

    return Case(Lambda(lambda _, *xs: f(*xs)), [(torch.randn(2, 3), torch.randn(4)) for _ in "ab"])


def ceil_pools(x):
    return (
        functional.max_pool2d(x, 2, 2, 1, ceil_mode=True),
        functional.max_pool2d(x, 3, 2, dilation=(1, 2), ceil_mode=True),
        functional.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
        functional.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
        functional.avg_pool2d(x, 2, 3, ceil_mode=True),
    )


@listed
def pooling_in_ceil_mode():
    return case(ceil_pools, torch.randn(1, 3, 9, 10))


@listed
def pooling_in_ceil_mode_at_any_size():
    sizes = (({2: Dim.DYNAMIC(max=16), 3: Dim.DYNAMIC(max=16)},),)
    calls = [(torch.randn(1, 3, *size),) for size in [(9, 10), (15, 16), (9, 16)]]
    return Case(Lambda(lambda _, x: ceil_pools(x)), calls, dynamic_shapes=sizes)


@listed
def slices_of_a_sequence_of_any_length():
    def f(_, x):
        y = x.tanh()
        z = y.clone()
        z[1::2] = y[1::2] * 2
        return y[0] * 2, y[-3:].exp(), y[1::3] + 1, y.flip(0) * 2, z

    calls = [(torch.randn(n, 3),) for n in (9, 6, 16, 9)]
    return Case(Lambda(f), calls, dynamic_shapes=(({0: Dim.DYNAMIC(min=6, max=16)},),))


@listed
def remainders_of_sizes_beyond_what_a_float_holds():
    def f(_, x):
        large = x.shape[0] * (2**24 + 1)
        return x.tanh() + large % 5, x[large % 3] * 2

    calls = [(torch.randn(n),) for n in (5, 7, 9)]
    return Case(Lambda(f), calls, dynamic_shapes=(({0: Dim.DYNAMIC(min=4, max=9)},),))


@listed
def convolutions_of_parts_of_a_dynamic_tensor():
    def f(m, x):
        y = x.tanh()
        return (
            functional.conv1d(y, y[:1, :, :2]),
            functional.conv1d(y.mT, y.mT[:1]),
            m.conv(m.rows.narrow(1, y.shape[2], 3)),
            m.conv(y.mT[:, -3:]),
            m.wide(functional.pad(y, (0, 13 - y.shape[2])).mT),
        )

    module = Lambda(
        f, conv=nn.Conv1d(3, 2, 2), wide=nn.Conv1d(13, 2, 2), rows=torch.randn(1, 16, 4)
    )
    calls = [(torch.randn(2, 4, n),) for n in (8, 6, 12)]
    return Case(module, calls, dynamic_shapes=(({2: Dim.DYNAMIC(min=6, max=12)},),))


@listed
def a_size_that_no_tensor_of_the_payload_has():
    def f(_, x, ids):
        return (x.sum(0) * ids.shape[0]).expand(ids.shape[0], -1).tanh()

    calls = [(torch.randn(3, 4), torch.zeros(n, dtype=torch.int64)) for n in (5, 2, 9)]
    return Case(Lambda(f), calls, dynamic_shapes=((None, {0: Dim("n", max=9)}),))


@listed
def scalars_that_are_no_integers():
    def f(x, scale):
        return x * scale.item(), torch.where(scale > 0, x.sin(), x)

    return Case(
        Lambda(lambda _, *xs: f(*xs)), [(torch.randn(4), torch.tensor(s)) for s in (0.3, -2.0)]
    )


@listed
def a_recurrence_on_a_batch_of_any_size():
    def f(m, x, steps):
        def step(k, h):
            return k + 1, m.linear(h).tanh()

        start = torch.zeros_like(steps)
        return torch._higher_order_ops.while_loop(lambda k, h: k < steps, step, (start, x))[1]

    calls = [(torch.randn(n, 4), torch.tensor(k)) for n, k in [(3, 2), (2, 0), (7, 3)]]
    sizes = (({0: Dim("n", min=2, max=7)}, None),)
    return Case(Lambda(f, linear=nn.Linear(4, 4)), calls, dynamic_shapes=sizes)
