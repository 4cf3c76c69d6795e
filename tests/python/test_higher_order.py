"""Writes in branches and loops, shared storage, regions, wrapped calls and vmap."""

import copy
import json
import zipfile
from contextlib import nullcontext

import pytest
import taper as package
import torch
import torch.nn.functional as F
from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401
from exported import Exported, each
from harness import Case, Lambda, export, failure, run, taper
from torch import cond, nn, randint, randn, tensor, vmap, zeros
from torch._export import config as export_config
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan, while_loop
from torch._higher_order_ops.out_dtype import out_dtype
from torch.export import Dim

aten, executorch, llama = torch.ops.aten, torch.ops.executorch, torch.ops.llama
YES, NO = tensor(True), tensor(False)


@pytest.fixture(autouse=True)
def _without_gradients():
    """Export lets a body write to its arguments only then."""
    with torch.no_grad():
        yield


def targets_in(archive):
    with zipfile.ZipFile(archive) as files:
        name = next(each for each in files.namelist() if each.endswith("models/model.json"))
        nodes = json.loads(files.read(name))["graph_module"]["graph"]["nodes"]
    return {node["target"].rpartition("higher_order.")[2] for node in nodes}


def check_everywhere(model, source=None):
    source = source or model.source
    taper("compile", source, "-o", "ours.pte")
    model.check(source, "--device", "reference")
    model.check(source)
    model.check("ours.pte")
    model.check_on_executorch("ours.pte")


def each_side_writes_something_else():
    def f(m, x, which):
        y = x * 2

        def first(x, y):
            m.total[1].add_(y[0])
            return y.mul_(3) + m.total

        def second(x, y):
            m.count.add_(1)
            x[:, :2] = y[:, 1:]
            return x + m.count

        return cond(which, first, second, (x.clone(), y)), y, m.total.sum() * m.count

    module = Lambda(f, total=randn(2, 3), count=zeros(()))
    return Case(module, [(randn(2, 3), which) for which in (YES, NO, NO, YES)])


def a_branch_writes_an_input_and_reads_a_view_of_it():
    def f(_, x, which):
        return cond(
            which,
            lambda a, row: a.add_(1) * row,
            lambda a, row: a.mul_(row[0].sign()) + 1,
            (x, x[0]),
        )

    return Case(Lambda(f), [(randn(2, 3), which) for which in (YES, NO)])


def a_branch_returns_the_cache_that_is_then_assigned():
    def f(m, x, which):
        keys = cond(which, lambda y: y * 2, lambda y: m.cache, (x,))
        m.cache.copy_(keys)
        return keys + x

    return Case(Lambda(f, cache=zeros(3)), [(randn(3), which) for which in (NO, YES, NO)])


def a_branch_writes_rows_of_any_number():
    def f(m, x, which):
        def fill(y):
            m.cache[: y.shape[0]] = y
            return y.sum(0)

        return cond(which, fill, lambda y: m.cache.sum(0), (x,))

    calls = [(randn(n, 3), which) for n, which in [(4, YES), (2, NO), (2, YES), (5, NO)]]
    sizes = (({0: Dim("n", max=5)}, None),)
    return Case(Lambda(f, cache=zeros(6, 3)), calls, dynamic_shapes=sizes)


def a_loop_writes_in_its_body_and_its_condition():
    def f(m, x, limit):
        def goes_on(k, y):
            m.tests.add_(1)
            return k < limit

        def body(k, y):
            m.trail.index_copy_(0, k[None], y[None])
            return k + 1, y * 0.5 + m.tests

        return while_loop(goes_on, body, (tensor(0), x))[1], m.trail + m.tests

    module = Lambda(f, trail=zeros(4, 3), tests=zeros(()))
    return Case(module, [(randn(3), tensor(limit)) for limit in (3, 0, 4, 1)])


def a_loop_flips_the_flag_of_a_branch_inside_it():
    def f(_, x):
        flag, odd, even = zeros((), dtype=torch.bool), zeros(3), zeros(3)

        def body(k):
            step = cond(flag, lambda: odd.add_(x * k).sum(), lambda: even.sub_(x).sum())
            flag.logical_not_()
            return (k + 1 + (step > 1e9),)

        return while_loop(lambda k: k < 5, body, (tensor(0),)), odd, even

    return Case(Lambda(f), [(randn(3),)])


def a_loop_writes_what_it_carries():
    def f(_, x, limit):
        def body(k, a, b):
            return k + 1, a.add_(k + 1).clone(), b.mul_(2) + a

        a, b = x + 1, x + 2
        return a, b, while_loop(lambda k, a, b: k < limit, body, (tensor(0), a, b))

    return Case(Lambda(f), [(randn(3), tensor(limit)) for limit in (3, 0, 1)])


def a_scan_writes_a_buffer_and_a_map_its_rows():
    def f(m, x):
        def step(carry, row):
            m.total.add_(row)
            return carry + row, carry * m.total

        y = x * 2
        return scan(step, zeros(3), x), map_rows(lambda row: row.add_(1).sum(), y[:, 1:]), y

    calls = [(randn(n, 3),) for n in (4, 2, 5)]
    return Case(Lambda(f, total=randn(3)), calls, dynamic_shapes=(({0: Dim("n", max=5)},),))


def a_cross_attention_cache_is_filled_once():
    def f(m, x, is_first):
        def fill(x, keys, values):
            return tuple(
                executorch.update_cross_attn_cache(x * k, cache)
                for k, cache in [(2, keys), (3, values)]
            )

        def keep(x, keys, values):
            return keys.clone(), values.clone()

        keys, values = cond(is_first, fill, keep, (x, m.keys, m.values))
        return keys @ values.mT

    module = Lambda(f, keys=zeros(1, 2, 5, 4), values=zeros(1, 2, 5, 4))
    return Case(module, [(randn(1, 2, 3, 4), first) for first in (YES, NO, NO, YES, NO)])


def views_of_a_buffer_see_each_others_writes():
    def f(m, x):
        m.column.add_(x[:, 0])
        before = m.row * m.whole
        m.whole.mul_(0.5)
        m.flipped[0] += 1
        return before, m.column + 1, m.whole + 1, m.flipped + 1

    whole = randn(3, 4)
    views = {"row": whole[1], "column": whole[:, 2], "flipped": whole.T}
    module = Lambda(f, whole=whole, **views)
    return Case(module, [(randn(3, 4),) for _ in range(3)])


def buffers_overlap_in_a_storage_that_none_spans():
    def f(m, x):
        m.left.add_(x)
        m.apart.add_(m.right[:2])
        return m.right * 2, m.odd + 1, m.apart + 1

    storage = randn(12)
    views = {
        "left": storage[1:5],
        "right": storage[3:7],
        "odd": storage[1:8:2],
        "apart": storage[9:11],
    }
    return Case(Lambda(f, **views), [(randn(4),) for _ in range(3)])


def a_branch_writes_a_buffer_that_another_is_a_view_of():
    def f(m, x, which):
        return cond(which, lambda a, b: a.add_(x) + b, lambda a, b: a - b, (m.row, m.whole))

    whole = randn(3, 4)
    return Case(Lambda(f, whole=whole, row=whole[1]), [(randn(4), p) for p in (YES, NO, YES)])


def products_with_a_wider_result():
    def f(m, x, image):
        windows = [1, 1], [1, 1], [1, 1], False, [0, 0], 1
        return (
            out_dtype(aten.linear.default, torch.int32, x, m.weight, m.bias),
            out_dtype(aten.mm.default, torch.int32, x, m.weight.T),
            out_dtype(aten.convolution.default, torch.int32, image, m.filters, None, *windows),
            out_dtype(aten.mul.Tensor, torch.int32, x, 1.7),
            out_dtype(aten.div.Tensor, torch.int16, x, m.weight[0] | 1),
        )  # fmt: skip

    def small(*shape):
        return randint(-128, 128, shape, dtype=torch.int8)

    module = Lambda(f, weight=small(4, 9), bias=small(4).int(), filters=small(2, 3, 3, 3))
    return Case(module, [(small(2, 9), small(1, 3, 5, 5))])


def vmap_over_several_axes_and_levels():
    def f(m, x, y):
        def one(a, b):
            z = F.layer_norm(m.linear(a.T) * b, [3]).softmax(-1)
            z.add_(1)
            return z.sum(0), m.table * 2, torch.cat([F.pad(a, (1, 0)).flatten().cumsum(0), b])

        pairs = vmap(lambda a: vmap(lambda b: (a - b).norm() + a @ b)(x[0]))(x[1])
        return vmap(one, (1, None))(x, y), pairs

    module = Lambda(f, linear=nn.Linear(2, 3), table=randn(2))
    return Case(module, [(randn(2, 5, 4), randn(3))])


def vmap_of_indexing_and_sorting():
    def f(m, x, at):
        def one(a, k):
            return (
                a.index_select(1, k), m.table.index_select(1, k), a.index_select(0, m.fixed),
                a.gather(1, k[None]), a.scatter_add(1, k[None], a[:1, :2]), a.topk(2, 1),
                m.table.index_add(1, k, a[:, :2]), a.index_add(0, m.fixed, a[:2]), a.argmax(0),
            )  # fmt: skip

        return vmap(one)(x, at)

    module = Lambda(f, table=randn(3, 4), fixed=tensor([2, 0]))
    return Case(module, [(randn(5, 3, 4), randint(4, (5, 2))) for _ in range(2)])


def vmap_of_images_attention_and_an_ensemble():
    def f(m, x, scales):
        def one(image, own):
            y = F.interpolate(F.max_pool2d(m.conv(image), 2), scale_factor=2.0, mode="bilinear")
            return F.scaled_dot_product_attention(y, y, m.values, is_causal=True), F.layer_norm(
                image, [6], own, own + 1
            )

        return vmap(one)(x, scales)

    module = Lambda(f, conv=nn.Conv2d(3, 2, 3), values=randn(2, 2, 4, 4))
    return Case(module, [(randn(4, 2, 3, 6, 6), randn(4, 6))])


def vmap_of_a_size_that_depends_on_data():
    def f(_, x, count):
        def one(a):
            return a.sum() + torch.ones(count.clamp(0, 9).item()).sum()

        return vmap(one)(x)

    return Case(Lambda(f), [(randn(6, 3), tensor(n)) for n in (4, 2)])


def vmap_over_a_batch_of_any_size():
    calls = [(randn(n, 3),) for n in (4, 1, 6)]
    module = Lambda(lambda _, x: vmap(lambda a: torch.outer(a, a).tril())(x) * x.shape[0])
    return Case(module, calls, dynamic_shapes=(({0: Dim("n", max=6)},),))


CASES = [
    each_side_writes_something_else, a_branch_writes_an_input_and_reads_a_view_of_it,
    a_branch_returns_the_cache_that_is_then_assigned, a_branch_writes_rows_of_any_number,
    a_loop_writes_in_its_body_and_its_condition, a_loop_flips_the_flag_of_a_branch_inside_it,
    a_loop_writes_what_it_carries, a_scan_writes_a_buffer_and_a_map_its_rows,
    a_cross_attention_cache_is_filled_once, views_of_a_buffer_see_each_others_writes,
    buffers_overlap_in_a_storage_that_none_spans, products_with_a_wider_result,
    a_branch_writes_a_buffer_that_another_is_a_view_of, vmap_over_several_axes_and_levels,
    vmap_of_indexing_and_sorting, vmap_of_images_attention_and_an_ensemble,
    vmap_of_a_size_that_depends_on_data, vmap_over_a_batch_of_any_size,
]  # fmt: skip


@each(CASES)
def test_both_runtimes_match_pytorch(make, tmp_path):
    check_everywhere(Exported(make, tmp_path))


@each([each_side_writes_something_else, a_loop_writes_in_its_body_and_its_condition])
def test_vulkan_matches_pytorch(make, tmp_path):
    model = Exported(make, tmp_path)
    model.check(model.source, "--device", "vulkan")


def saved_again(model, strict=False, functional=False):
    example = copy.deepcopy(model.case.calls[0])
    program = torch.export.export(model.case.module, example, strict=strict)
    torch.export.save(program.run_decompositions({}) if functional else program, "again.pt2")
    return "again.pt2"


@pytest.mark.parametrize("functional", [False, True])
def test_a_region_that_is_compiled_once(functional, tmp_path):
    @torch.compiler.nested_compile_region
    def block(x, layer):
        return layer(x).tanh() + x, x.sum()

    def f(m, x):
        y, first = block(x, m.first)
        return block(y, m.second), first

    module = Lambda(f, first=nn.Linear(3, 3), second=nn.Linear(3, 3))
    model = Exported(lambda: Case(module, [(randn(2, 3),)]), tmp_path)
    source = saved_again(model, strict=True, functional=functional)
    assert "invoke_subgraph" in targets_in(source)
    check_everywhere(model, source)


def test_printing_is_dropped(tmp_path):
    def f(_, x):
        aten._print("before")
        torch._higher_order_ops.print("{x}", x=x)
        return x + 1

    model = Exported(lambda: Case(Lambda(f), [(randn(3),)]), tmp_path)
    model.check(model.source)
    source = saved_again(model, functional=True)
    assert "with_effects" in targets_in(source)
    check_everywhere(model, source)


@pytest.mark.parametrize("wrapper", ["auto_functionalized", "auto_functionalized_v2"])
def test_a_decomposed_write_to_part_of_a_cache(wrapper, tmp_path):
    def f(m, x):
        llama.update_cache(x, m.layers[1], 1)
        llama.update_cache(x * 2, m.batches[1:], 2)
        llama.update_cache(x + 1, m.whole, 0)
        return m.layers + m.batches + m.whole

    caches = {
        "layers": randn(2, 1, 4, 2, 3),
        "batches": randn(2, 4, 2, 3),
        "whole": randn(1, 4, 2, 3),
    }
    model = Exported(lambda: Case(Lambda(f, **caches), [(randn(1, 1, 2, 3),)] * 2), tmp_path)
    old = export_config.patch(enable_auto_functionalized_v2_for_export=False)
    with nullcontext() if wrapper.endswith("v2") else old:
        source = saved_again(model, functional=True)
    assert wrapper in targets_in(source)
    check_everywhere(model, source)


def test_executorchs_alias_gives_its_arguments(tmp_path):
    def f(m, x, which):
        return cond(which, executorch.alias, lambda a, b: (b * 2, a * 2), (x, m.cache))

    export(Lambda(f, cache=tensor([3.0])), (tensor([1.0]), YES), "m.pt2")
    results, _ = run("m.pt2", [(tensor([1.0]), YES), (tensor([1.0]), NO)], tmp_path)
    assert results == [[1, 3], [6, 2]]


@pytest.mark.parametrize(("randomness", "distinct"), [("same", 1), ("different", 8)])
def test_vmap_draws_as_it_is_told(randomness, distinct, tmp_path):
    module = Lambda(lambda _, x: vmap(lambda a: a + torch.rand(()), randomness=randomness)(x))
    (results,), _ = run(export(module, (zeros(8),), "m.pt2"), [(zeros(8),)], tmp_path, "--seed", 1)
    assert len(set(results[0])) == distinct


def test_a_method_sees_what_another_wrote_to_the_buffer_that_it_has_a_view_of():
    whole = zeros(2, 3)

    def exported_with(function):
        return torch.export.export(Lambda(function, whole=whole, row=whole[1]), (zeros(3),))

    write = exported_with(lambda m, x: m.whole.add_(x).sum())
    read = exported_with(lambda m, x: m.row + x)
    with pytest.warns(UserWarning, match="share state"):
        model = package.load(package.compile(write, methods={"read": read}))
    model(torch.ones(3))
    assert model.read(zeros(3)).tolist() == [1, 1, 1]


def test_sharing_that_the_archive_drops_is_kept_from_a_module():
    def f(m, x):
        m.whole.add_(x)
        return m.weight + m.transient + m.plain

    whole = zeros(3, 2)
    module = Lambda(f, whole=whole, weight=nn.Parameter(whole[0]))
    module.register_buffer("transient", whole[1], persistent=False)
    module.plain = whole[2]
    model = package.load(package.compile(module, (zeros(2),)))
    assert [model(torch.ones(2)).tolist() for _ in range(2)] == [[3, 3], [6, 6]]

    module = Lambda(
        lambda m, x: m.whole.add_(x) + m.bits, whole=whole, bits=whole.view(torch.int32)
    )
    with pytest.raises(package.UnsupportedError, match=r"'whole'.*'bits'"):
        package.compile(module, (zeros(2),))


def written_after_a_branch_returned_it(m, x):
    y = cond(x.sum() > 0, lambda: m.cache, lambda: x * 2)
    m.cache.add_(1)
    return y + 1


def carried_and_written(m, x):
    def body(k, y):
        return k + 1, m.cache.add_(x) + y

    return while_loop(lambda k, y: k < 3, body, (tensor(0), m.cache[:]))


def written_in_a_vmap(m, x):
    return vmap(lambda a: m.cache.add_(1) * a)(x)


@pytest.mark.parametrize(
    "function",
    [written_after_a_branch_returned_it, carried_and_written, written_in_a_vmap],
)
def test_a_write_that_cannot_be_followed_is_refused_by_name(function):
    export(Lambda(function, cache=zeros(3)), (randn(3),), "m.pt2")
    assert "'cache'" in failure("run", "m.pt2")
