"""Sizes that follow from other sizes or from data, and filters whose size varies."""

import torch
import torch.nn.functional as F
from dynamic_cases import varying
from torch import randn, tensor
from torch.export import Dim


def up_to(largest):
    return Dim.DYNAMIC(max=largest)


def at_most(x, axis, largest):
    torch._check(x.shape[axis] <= largest)
    return x


def checked_sizes_outgrow_the_example():
    def f(_, x, counts):
        first, second = counts[0].item(), counts[1].item()
        torch._check(first >= 0)
        torch._check(second >= 0)
        torch._check(first + 2 * second <= 20)
        return (
            at_most(x.exp().repeat_interleave(counts, 0), 0, 30),
            at_most(counts.bincount(), 0, 10),
            torch.ones(first, second),
        )

    calls = [(randn(3, 2), tensor(counts)) for counts in [(2, 1, 2), (2, 9, 9), (0, 0, 0)]]
    return varying(f, calls, executorch_compiles=False)


def powers_and_roots_of_sizes():
    def f(_, x):
        n = x.shape[0]
        sizes = [n ** (1 / 3), torch.sym_sqrt(n), n / 2.5, 1.1**n, 100 / n]
        sizes = [*map(torch.sym_int, sizes), 3 ** (n // 9), 1 << (n // 8), n >> 2]
        return [x.new_ones(size) for size in sizes], x.exp()[: torch.sym_int(n / 2.5)]

    calls = [(randn(n),) for n in (18, 40, 27, 25)]
    return varying(f, calls, {0: up_to(40)}, executorch_compiles=False)


def letterboxing():
    def f(_, x):
        longest = torch.sym_max(*x.shape[2:])
        sides = [torch.sym_max(side * 16 // longest, 2) for side in x.shape[2:]]
        fitted = F.interpolate(x, sides, mode="bilinear")
        return F.pad(fitted, (0, 16 - sides[1], 0, 16 - sides[0]), value=0.5), fitted

    calls = [(randn(1, 2, h, w),) for h, w in [(8, 11), (40, 6), (5, 50), (2, 2)]]
    return varying(f, calls, {2: up_to(40), 3: up_to(50)})


def kernels_of_any_size():
    def f(_, x, w, bias):
        return (
            F.conv2d(x, w, bias, (2, 1), (w.shape[2] // 2, 1), (1, 2), groups=2),
            F.conv2d(x[0, :2], w, padding="same"),
            F.conv1d(x[:, :2, 0], w[:, :, 0], padding="valid"),
            F.conv_transpose2d(x, w, bias, (2, 3), 1, (1, 0), groups=2, dilation=(1, 2)),
        )

    calls = [(randn(2, 4, 9, 15), randn(4, 2, h, w), randn(4)) for h, w in [(3, 4), (7, 6), (5, 2)]]
    sizes = {2: up_to(7), 3: up_to(7)}
    return varying(f, calls, None, sizes, None)


def a_long_kernel_keeps_an_infinity_in_its_windows():
    signal = randn(1, 1, 120)
    signal[..., 100] = torch.inf
    calls = [(signal, randn(2, 1, taps)) for taps in (5, 33, 64, 70)]
    return varying(lambda _, x, w: F.conv1d(x, w), calls, None, {2: up_to(70)})


def a_group_for_each_image():
    def f(m, x, styles):
        count = x.shape[0]
        row = x.flatten(0, 1)[None]
        filters = m.filters * styles[:, None, :, None, None]
        return (
            F.conv2d(row, filters.flatten(0, 1), styles[:, :1].repeat(2, 1)[:, 0], 1, 1, 1, count),
            F.conv_transpose2d(row, filters.transpose(1, 2).flatten(0, 1), stride=2, groups=count),
            F.conv2d(row, x[:, :, :2, :2].flatten(0, 1)[:, None], groups=count * 3),
        )

    calls = [(randn(n, 3, 5, 6), randn(n, 3)) for n in (2, 5, 1)]
    sizes = {0: up_to(5)}
    return varying(f, calls, sizes, sizes, members={"filters": randn(2, 3, 3, 3)})


def templates_of_any_size_and_number():
    def f(_, x, templates):
        filters = templates.flatten(0, 1)[:, None]
        return F.conv2d(x.flatten(0, 1)[None], filters, groups=filters.shape[0])

    calls = [(randn(n, 2, 8, 8), randn(n, 2, k, 3)) for n, k in [(2, 3), (3, 6), (1, 1)]]
    return varying(f, calls, {0: up_to(3)}, {0: up_to(3), 2: up_to(6)})


def a_filter_for_each_instance():
    def f(_, x, filters, scores):
        kept = filters[scores > 0]
        torch._check(kept.shape[0] >= 2)
        return F.conv2d(x, kept[:, :, :1, :1]), F.conv2d(x, kept, padding=1)

    scores = [tensor([1.0, -1, 1, -1]), tensor([1.0, 1, 1, 1])]
    return varying(f, [(randn(1, 3, 5, 6), randn(4, 3, 3, 3), each) for each in scores])


def padding_and_dilation_from_a_size():
    def f(m, x, other):
        n = other.shape[0]
        return F.conv1d(x, m.filters, padding=n), F.conv1d(x, m.filters, None, n, 0, n)

    calls = [(randn(1, 2, 20), randn(n)) for n in (2, 4, 3)]
    members = {"filters": randn(3, 2, 3)}
    return varying(f, calls, None, {0: up_to(4)}, members=members)


def an_inferred_batch_may_be_empty():
    def f(m, x):
        return m.linear(x).softmax(-1), x.sum(0)

    calls = [(randn(n, 4),) for n in (3, 0, 1)]
    return varying(f, calls, {0: Dim.AUTO}, members={"linear": torch.nn.Linear(4, 2)})


CASES = [
    checked_sizes_outgrow_the_example, powers_and_roots_of_sizes,
    letterboxing, kernels_of_any_size, a_long_kernel_keeps_an_infinity_in_its_windows,
    a_group_for_each_image, templates_of_any_size_and_number, padding_and_dilation_from_a_size,
    a_filter_for_each_instance, an_inferred_batch_may_be_empty,
]  # fmt: skip
