"""Custom operators in .pt2 and .pte files: what is written, read back, listed and refused."""

from pathlib import Path

import pytest
import taper as package
import torch
from executorch import exir
from executorch.exir import schema
from executorch.exir._serialize._program import deserialize_pte_binary
from harness import Lambda, export, failure, taper
from torch.export import Dim

pytestmark = pytest.mark.filterwarnings("ignore:the program needs a kernel")

LIBRARY = torch.library.Library("tests", "FRAGMENT")
OPS = torch.ops.tests
X = torch.ones(4, 2)
BATCH = (({0: Dim("batch", max=4)},),)


def define(name, inputs, returns, function, outs="", out_overload="out"):
    LIBRARY.define(f"{name}({inputs}) -> {returns}")
    LIBRARY.impl(name, function, "CompositeExplicitAutograd")
    if outs:
        star = "" if "*" in inputs else "*, "
        LIBRARY.define(f"{name.split('.')[0]}.{out_overload}({inputs}, {star}{outs}")


TWO_OUTS = "Tensor(a!) a, Tensor(b!) b) -> (Tensor(a!), Tensor(b!))"
define(
    "split_scaled",
    "Tensor x, Tensor[] ys, SymInt n, float factor=1.5",
    "(Tensor, Tensor)",
    lambda x, ys, n, factor=1.5: (x * factor, ys[1] + n),
    TWO_OUTS,
)
define(
    "everything",
    "Tensor x, Tensor? y, SymInt[] shape, ScalarType dtype, Tensor?[] some, Tensor[] none, "
    "float[] floats, str mode='a b', int[2] k=3, float[] empty=[], *, bool flag=True, Scalar s=2, "
    "float? limit=None",
    "(Tensor, Tensor)",
    lambda x, *_, **__: (x.int(), x.repeat(2, 1)),
    TWO_OUTS,
)
define("copies", "Tensor x", "Tensor[]", lambda x: [x + 1, x + 2], "Tensor(a!)[] out) -> ()")
define(
    "shift.Scalar",
    "Tensor x, Scalar by",
    "Tensor",
    lambda x, by: x + by,
    "Tensor(a!) out) -> Tensor(a!)",
    "into",
)
define("count", "Tensor x", "int", lambda x: 3)
define("place", "Tensor x, Device device", "Tensor", lambda x, device: x + 1)


@torch.library.custom_op("tests::take_and_clear", mutates_args=["x"])
def take_and_clear(x: torch.Tensor) -> torch.Tensor:
    taken = x.clone()
    x.zero_()
    return taken


@torch.library.custom_op("tests::positives", mutates_args=())
def positives(x: torch.Tensor) -> torch.Tensor:
    return x[x > 0]


take_and_clear.register_fake(torch.empty_like)
positives.register_fake(lambda x: x.new_empty(torch.library.get_ctx().new_dynamic_size()))


def all_kinds(_, x):
    a, b = OPS.everything(x, None, x.shape, torch.int32, [x], [], [0.5], flag=False)
    return a, OPS.shift(OPS.copies(b)[1], 2)


def custom_calls(program):
    """Each call's kernel and arguments, with tensors numbered in the order of their appearance."""
    plan = deserialize_pte_binary(Path(program).read_bytes()).program.execution_plan[0]
    calls = [each.instr_args for each in plan.chains[0].instructions]
    calls = [(plan.operators[c.op_index], c.args) for c in calls if hasattr(c, "op_index")]
    computed = {args[-1] for op, args in calls if op.name != "aten::copy_"}

    def describe(index, seen):
        value = plan.values[index].val
        if isinstance(value, schema.Tensor):
            number = seen.setdefault(index, len(seen))
            return number, value.scalar_type, value.sizes, value.shape_dynamism
        if isinstance(value, schema.IntList | schema.TensorList | schema.OptionalTensorList):
            return type(value), [describe(item, seen) for item in value.items]
        return "computed" if index in computed else value

    def describe_all(arguments):
        seen = {}
        return [describe(index, seen) for index in arguments]

    return [(op, describe_all(args)) for op, args in calls if op.name.startswith("tests::")]


def lower_with_executorch(function, shapes=None, **members):
    program = torch.export.export(Lambda(function, **members), (X,), dynamic_shapes=shapes)
    edge = exir.to_edge(program, compile_config=exir.EdgeCompileConfig(_check_ir_validity=False))
    Path("theirs.pte").write_bytes(edge.to_executorch().buffer)
    return "theirs.pte"


@pytest.mark.parametrize("backend", ["portable", "xnnpack", "vulkan", "openvino"])
@pytest.mark.parametrize("shapes", [None, BATCH])
def test_calls_are_written_as_executorch_writes_them(backend, shapes):
    wanted = custom_calls(lower_with_executorch(all_kinds, shapes))
    assert len(wanted) == 3
    package.compile(Lambda(all_kinds), X, dynamic_shapes=shapes, backend=backend, output="m.pte")
    assert custom_calls("m.pte") == wanted
    if backend != "openvino":
        taper("compile", "m.pte", "-o", "again.pte")
        assert custom_calls("again.pte") == wanted


def test_executorch_files_are_imported_unless_a_shape_is_unknown():
    taper("compile", lower_with_executorch(all_kinds), "-o", "m.pte")
    assert custom_calls("m.pte") == custom_calls("theirs.pte")
    message = failure("compile", lower_with_executorch(all_kinds, BATCH), "-o", "m.pte")
    assert "has a dynamic shape" in message
    assert "use the .pt2" in message


@pytest.mark.parametrize("backend", ["portable", "xnnpack"])
def test_executorch_runs_the_call_with_its_kernel(executorch_app, backend):
    def forward(m, x):
        a, b = OPS.split_scaled(m.first(x), [x, -x], x.shape[0] * 2)
        return m.second(a) + b

    module = Lambda(forward, first=torch.nn.Linear(2, 2), second=torch.nn.Linear(2, 2))
    package.compile(module, X, dynamic_shapes=BATCH, backend=backend, output="m.pte")
    taper("compile", "m.pte", "-o", "again.pte", "--strip")
    for file in ("m.pte", "again.pte"):
        assert executorch_app(file, "forward") == [pytest.approx(module(X).flatten().tolist())]


def test_results_keep_symbolic_shapes_through_a_file():
    package.compile(Lambda(all_kinds), X, dynamic_shapes=BATCH, output="m.pte")
    taper("compile", "m.pte", "-o", "small.pte", "--max", "inputs_0.0=3")
    assert [arguments[-2][2] for _, arguments in custom_calls("small.pte")[::2]] == [[6, 2]] * 2


def test_calls_take_sizes_and_numbers_from_data_and_run_in_bodies():
    def forward(_, x):
        kept = OPS.shift(x[x > 0].repeat(2), x.sum().item())
        return kept, torch.cond(x.sum() > 0, lambda y: OPS.shift(y, 1), lambda y: -y, (x,))

    package.compile(Lambda(forward), X, output="m.pte")
    taper("compile", "m.pte", "-o", "again.pte")
    (_, first), (_, second) = custom_calls("m.pte")
    assert (first[1], first[2][2], second[1]) == ("computed", [16], schema.Int(1))
    assert custom_calls("again.pte") == custom_calls("m.pte")


def test_the_warning_names_both_kernels_and_its_advice_works():
    module = Lambda(lambda _, x: OPS.shift(x, 2) * 3)
    with pytest.warns(UserWarning, match="tests::shift: .* tests::shift.into with ExecuTorch") as w:
        package.compile(module, X)
    assert "run_decompositions({torch.ops.tests.shift.Scalar: function})" in str(w[0].message)
    assert "lacks its schema" not in str(w[0].message)
    plain = torch.export.export(module, (X,)).run_decompositions({OPS.shift.Scalar: torch.add})
    assert torch.equal(package.load(package.compile(plain))(X), module(X))


def test_an_archive_without_schemas_compiles_and_is_listed():
    export(Lambda(lambda _, x: OPS.split_scaled(x, [x, x], 7, 2.0)[1] + 1), (X,), "m.pt2")
    warning = taper("compile", "m.pt2", "-o", "m.pte", "--etrecord", "m.etrecord").stderr
    assert "tests::split_scaled.out" in warning
    assert "lacks its schema" in warning
    assert custom_calls("m.pte")[0][1][2:4] == [schema.Int(7), schema.Double(2.0)]
    assert "tests::split_scaled.out" in taper("ops", "m.pte").stdout
    for file in ("m.pt2", "m.pte"):
        assert "split_scaled" in taper("inspect", file, "--json").stdout


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda _, x: take_and_clear(x + 1), "tests::take_and_clear mutates"),
        (lambda _, x: positives(x), "depends on data"),
        (lambda _, x: (OPS.count(x), x), "only real tensors"),
        (lambda _, x: OPS.place(x, x.device), "as_device"),
        (lambda _, x: OPS.everything(x, x, [1], x.dtype, [None], [], []), "holds None"),
    ],
)
def test_what_cannot_be_right_is_refused(function, reason):
    with pytest.raises(package.UnsupportedError, match=reason):
        package.compile(Lambda(function), X)


def test_a_kernel_that_updates_a_buffer_of_executorch_is_refused():
    define("update", "Tensor(a!) cache", "Tensor", torch.clone, "Tensor(b!) out) -> Tensor(b!)")
    program = lower_with_executorch(lambda m, x: OPS.update(m.cache) + x, cache=X.clone())
    assert "tests::update mutates" in failure("compile", program, "-o", "m.pte")


def test_a_keyword_argument_needs_the_schema():
    message = failure("compile", export(Lambda(all_kinds), (X,), "m.pt2"), "-o", "m.pte")
    assert "keyword argument 'flag'" in message
    assert "taper.compile" in message
