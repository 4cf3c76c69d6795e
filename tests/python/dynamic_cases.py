"""Models with dynamic shapes or control flow."""

import importlib

import torch
import torch.nn.functional as F
import torchvision
from harness import Case, Lambda
from torch import nn, randint, randn, tensor
from torch._higher_order_ops import associative_scan, scan, while_loop
from torch._higher_order_ops import map as map_rows
from torch.export import Dim


def varying(function, calls, *sizes, members=None, **options):
    """`function(module, *inputs)`, with one entry of `sizes` for each input."""
    module = Lambda(function, **(members or {}))
    return Case(module, calls, dynamic_shapes=(sizes,) if sizes else None, **options)


def images_of_any_size():
    def f(m, x):
        low = F.max_pool2d(m.down(x).relu(), 3, 2, 1)
        up = F.interpolate(m.up(low), x.shape[2:], mode="bilinear")
        return torch.cat([up, x], 1), F.adaptive_avg_pool2d(low, 1).flatten(1)

    sizes = {0: Dim("n", max=3), 2: Dim("h", min=9, max=30), 3: Dim("w", min=9, max=30)}
    members = {"down": nn.Conv2d(3, 4, 3, 2, 1), "up": nn.ConvTranspose2d(4, 2, 2, 2)}
    calls = [(randn(n, 3, h, w),) for n, h, w in [(2, 12, 17), (1, 30, 9), (3, 21, 30)]]
    return varying(f, calls, sizes, members=members)


def resizing_to_any_size():
    def f(_, x):
        return (
            F.interpolate(x, scale_factor=0.7), F.interpolate(x, scale_factor=2, mode="bicubic"),
            F.interpolate(x, (5, 7), mode="nearest-exact"),
            F.interpolate(x, scale_factor=1.5, mode="bilinear"),
            F.interpolate(x, (9, 4), mode="bicubic", align_corners=True),
        )  # fmt: skip

    sizes = {2: Dim("h", min=6, max=20), 3: Dim("w", min=6, max=20)}
    calls = [(randn(1, 2, h, w),) for h, w in [(8, 11), (20, 6), (13, 20)]]
    return varying(f, calls, sizes)


def attention_at_any_length():
    def f(m, ids):
        length = ids.shape[1]
        x = m.norm(m.embed(ids) + m.positions[:length])
        q, k, v = m.project(x).unflatten(-1, (3, 2, 4)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        return mixed.transpose(1, 2).reshape(-1, length, 8)[:, -1] / length**0.5

    members = {"embed": nn.Embedding(9, 8), "norm": nn.LayerNorm(8), "project": nn.Linear(8, 24)}
    calls = [(randint(9, shape),) for shape in [(2, 5), (1, 1), (4, 16), (3, 2)]]
    sizes = {0: Dim("batch", max=4), 1: Dim("length", max=16)}
    members["positions"] = randn(16, 8)
    return varying(f, calls, sizes, members=members, executorch_compiles=False)


def derived_sizes():
    def f(_, x, y):
        padded = F.pad(y, (0, 0, 0, -y.shape[0] % 3))
        return (
            x[1::2] * y + x[-1],
            x.flip(0).roll(2, 0),
            padded,
            torch.arange(x.shape[0]),
            y.shape[0],
        )

    n = Dim("n", min=2, max=10)
    calls = [(randn(2 * k + 1, 3), randn(k, 3)) for k in (4, 10, 2, 6)]
    return varying(f, calls, {0: 2 * n + 1}, {0: n}, executorch_compiles=False)


def pieces_of_any_size():
    def f(_, x):
        a, b, c = (x * 2).unbind(1)
        return torch.cat([a, b - c], -1), x.reshape(6, -1), x.sum(2) / x.shape[2]

    calls = [(randn(2, 3, width),) for width in (6, 16, 3)]
    return varying(f, calls, {2: Dim("width", max=16)})


def an_integer_input():
    def f(_, x, n):
        return x * n, x.repeat(n, 1) + 1

    calls = [(randn(8, 3), n) for n in (6, 3, 2)]
    return varying(f, calls, None, Dim.DYNAMIC, executorch_compiles=False)


def numbers_from_tensors():
    def f(_, x, at):
        start = at[0].item()
        length = at[1].item()
        for condition in (start >= 0, start <= 4, length >= 1, length <= 4):
            torch._check(condition)
        y = x.clone()
        y.narrow(0, start, 2).mul_(3)
        return y.narrow(0, start + 1, 3), y[:length] + length

    return varying(f, [(randn(8, 3), tensor(at)) for at in [(1, 3), (4, 4), (0, 1)]])


def slices_from_any_position():
    def f(_, x, at):
        return x[at.item() :] * 2, x[: at.item()].sum(0)

    calls = [(randn(6, 3), tensor(at)) for at in (2, -2, 9, -9, 0)]
    return varying(f, calls, executorch_compiles=False, all_on_cpu=False)


def a_window_at_a_position():
    def f(m, x, position):
        start = position.item()
        torch._check(start >= 0)
        torch._check(start + x.shape[0] <= 12)
        return x * m.table[start : start + x.shape[0]]

    calls = [(randn(n, 3), tensor(at)) for n, at in [(3, 2), (5, 7), (2, 10)]]
    return varying(f, calls, {0: Dim("n", max=5)}, None, members={"table": randn(12, 3)})


def a_float_from_a_tensor():
    def f(_, x):
        scale = x.max().item()
        return x * (scale * 2 + 1)

    return varying(f, [(randn(5),) for _ in range(2)], all_on_cpu=False)


def selections_of_any_size():
    def f(m, x):
        rows = x[x[:, 0] > 0]
        return m.linear(rows).relu(), (x > 0).nonzero(), rows.shape[0] * x

    calls = [(randn(6, 3) + shift,) for shift in (0, 100, 0.5)]
    return varying(f, calls, members={"linear": nn.Linear(3, 2)})


def a_selection_of_nothing():
    def f(_, x):
        y = x[x[:, 0] > 0]
        ordered = y[y[:, 1].argsort(descending=True)]
        return (
            y.t() @ y, y.max(1), (y > 0).any(1), (y > 0).any(), (y > 0).all(0), ordered, y.sum(0),
            y[:, 1].sort(stable=True), y.softmax(1), torch.cat([y, x]), y.cumsum(0), y.flip(0),
        )  # fmt: skip

    calls = [(torch.rand(6, 64) * sign,) for sign in (1, -1, 1)]
    return varying(f, calls, executorch_compiles=False, all_on_cpu=False)


def many_boxes_or_one():
    def f(_, boxes, scores):
        return boxes[torchvision.ops.nms(boxes, scores, 0.5)] * 2

    same, apart = (
        tensor([[0.0, 0, 2, 2]] * 3),
        tensor([[0.0, 0, 2, 2]]) + 5 * torch.arange(3)[:, None],
    )
    return varying(f, [(apart, randn(3)), (same, randn(3))], executorch_compiles=False)


def experts_with_and_without_rows():
    def f(m, rows, ends):
        return torch.ops.transformers.grouped_mm_fallback(rows, m.weights, ends)

    importlib.import_module("transformers.integrations.moe")
    calls = [(randn(5, 4), tensor(ends).int()) for ends in [(2, 3, 5), (0, 5, 5), (1, 1, 4)]]
    return varying(f, calls, members={"weights": randn(3, 4, 6)}, executorch_compiles=False)


def ties_for_the_kth_value():
    def f(_, x):
        return [y.kthvalue(k) for y in (x, x.sqrt()) for k in (1, 2, 7)], x[:, :3].kthvalue(2)

    calls = [(randint(-1, 3, (60, n)),) for n in (12, 7, 40)]
    return varying(f, calls, {1: Dim("n", min=7, max=40)})


def nested_branches():
    def f(m, x, flags):
        def inner(y):
            return torch.cond(flags[1] > 0, m.linear, lambda z: z.cos() * 2, (y + 2,))

        first, count = torch.cond(
            flags[0] > 0, lambda y: (inner(y), flags + 1), lambda y: (y - 4, flags * 2), (x,)
        )
        return first, first + torch.cond(x.sum() > 0, torch.sin, torch.exp, (first,)), count

    calls = [(randn(3, 4), tensor(path)) for path in [(1, 1), (0, 1), (1, 0), (1, 1)]]
    return varying(f, calls, members={"linear": nn.Linear(4, 4)})


def the_branch_not_taken_would_fail():
    def f(_, x, at):
        return torch.cond(at[0] < 4, lambda: x.index_select(0, at), lambda: x[:1] * 0)

    return varying(f, [(randn(4), tensor([at])) for at in (2, 9, 0)])


def a_branch_on_a_size():
    def f(_, x):
        return torch.cond(x.shape[0] > 4, lambda y: y.cumsum(0), lambda y: y * y.shape[0], (x,))

    return varying(f, [(randn(n, 2),) for n in (3, 8, 4, 5)], {0: Dim("n", max=8)})


def branches_of_different_sizes():
    def f(_, x):
        return torch.cond(x[0, 0] > 0, lambda y: y[:2] * 2, lambda y: y.repeat(2, 1), (x,)) + 1

    return varying(f, [(torch.rand(3, 2) * sign,) for sign in (1, -1, 1)])


def loops_that_swap_and_count():
    def f(m, x, limit):
        def body(k, a, b):
            return k + 1, b.clone(), m.linear(a).tanh() + k

        start = (torch.zeros_like(limit), x, x * 2)
        return while_loop(lambda k, a, b: k < limit, body, start)

    calls = [(randn(n, 3), tensor(k)) for n, k in [(2, 3), (4, 0), (3, 7)]]
    members = {"linear": nn.Linear(3, 3).requires_grad_(False)}
    return varying(f, calls, {0: Dim("n", max=4)}, None, members=members, executorch_compiles=False)


def scans_and_maps():
    def f(_, start, steps):
        last, trail = scan(lambda s, x: ((s * 0.8 + x).tanh(), s - x), start, steps)
        return last, trail, map_rows(lambda row, y: (row * y).cumsum(0), steps, start)

    calls = [(randn(4), randn(n, 4)) for n in (9, 2, 6)]
    return varying(f, calls, None, {0: Dim("steps", min=2, max=9)})


def an_associative_scan():
    def f(_, decay, x):
        return associative_scan(lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]), (decay, x), 1)

    return varying(f, [(torch.rand(2, 5), randn(2, 5))], executorch_compiles=False)


def a_kv_cache_written_in_place():
    def f(m, q, position):
        m.keys.index_copy_(2, position, q[:, :1].flip(-1))
        m.values[:, :, position] = q[:, 1:] * 2
        mask = torch.arange(6) <= position[:, None]
        return F.scaled_dot_product_attention(q, m.keys, m.values, mask, enable_gqa=True)

    members = {"keys": torch.zeros(1, 1, 6, 5), "values": torch.zeros(1, 1, 6, 5)}
    calls = [(randn(1, 2, len(at), 5), tensor(at)) for at in [(0, 1, 2), (3,), (4, 5), (1,)]]
    length = Dim("length", max=5)
    return varying(f, calls, {2: length}, {0: length}, members=members)


def an_autocast_region():
    def f(m, x):
        with torch.autocast("cpu", torch.float16):
            y = m.linear(x).relu()
            with torch.autocast("cpu", enabled=False):
                z = m.linear(x)
        return y, z

    members = {"linear": nn.Linear(4, 3)}
    return varying(f, [(randn(2, 4),)], members=members)


CASES = [
    images_of_any_size, resizing_to_any_size, attention_at_any_length, derived_sizes,
    pieces_of_any_size, an_integer_input, numbers_from_tensors, slices_from_any_position,
    a_window_at_a_position, a_float_from_a_tensor, selections_of_any_size, a_selection_of_nothing,
    many_boxes_or_one, experts_with_and_without_rows, ties_for_the_kth_value, nested_branches,
    the_branch_not_taken_would_fail, a_branch_on_a_size, branches_of_different_sizes,
    loops_that_swap_and_count, scans_and_maps, an_associative_scan,
    a_kv_cache_written_in_place, an_autocast_region,
]  # fmt: skip
