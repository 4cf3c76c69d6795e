"""`taper ops`, against ExecuTorch's own generators, on programs that ExecuTorch made."""

import json
import re
from collections import Counter
from functools import reduce
from pathlib import Path

import pytest
import torch
import yaml
from executorch import exir
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.codegen.tools import gen_oplist, gen_ops_def, gen_selected_op_variants
from executorch.devtools import BundledProgram
from executorch.devtools.bundled_program.config import MethodTestCase, MethodTestSuite
from executorch.devtools.bundled_program.serialize import (
    serialize_from_bundled_program_to_flatbuffer,
)
from executorch.exir import schema
from executorch.exir._serialize._program import (
    PTEFile,
    deserialize_pte_binary,
    serialize_pte_binary,
)
from executorch.extension.pybindings.portable_lib import _get_operator_names
from harness import Lambda, failure, taper
from torchgen.selective_build.selector import SelectiveBuilder, combine_selective_builders

# The programs are made once, so one worker takes all of these.
pytestmark = pytest.mark.xdist_group("ops")

X = torch.ones(2, 3)
NAMES = ["methods", "dtypes", "sizes", "delegated", "empty"]


def exported(function, *inputs, **options):
    return torch.export.export(Lambda(lambda _, *xs: function(*xs)), inputs, **options)


def methods():
    """Each has an operator of its own, and they share one."""
    image = torch.ones(1, 2, 3, 4).to(memory_format=torch.channels_last)
    return exir.to_edge(
        {
            "forward": exported(lambda x: torch.nn.functional.gelu(x + x).tanh() + x, X),
            "pick": exported(lambda x, k: torch.cat([x[:, k], x + x], 1), X, torch.tensor([1])),
            "reduce": exported(lambda x: ((x + x).sum(), x.max(1), x.split(1, 1)), image),
        },
        constant_methods={"length": 3},
    )


def dtypes():
    types = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.float16]
    types += [torch.bfloat16, torch.float32, torch.float64, torch.bool, torch.complex64]
    program = exported(lambda *xs: ([x * x for x in xs], xs[0].float()), *map(X.to, types))
    return exir.to_edge(program, compile_config=exir.EdgeCompileConfig(_check_ir_validity=False))


def sizes():
    """Prim ops, which take no tensor or have no overload name, and a branch."""

    def f(x, n):
        y = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
        return y.view(x.shape[0] * 3) + n.item()

    shapes = (({0: torch.export.Dim("rows", max=8)}, None),)
    return exir.to_edge(exported(f, X, torch.tensor(2), dynamic_shapes=shapes))


def delegated():
    program = exported(lambda x: (x * x).cumsum(0).sigmoid(), X)
    return exir.to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])


def empty():
    return exir.to_edge(exported(lambda x: x, X))


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    for make in (methods, dtypes, sizes, delegated, empty):
        (folder / f"{make.__name__}.pte").write_bytes(make().to_executorch().buffer)
    return {name: folder / f"{name}.pte" for name in NAMES}


def plans_of(program):
    return deserialize_pte_binary(Path(program).read_bytes()).program.execution_plan


def full_name(op):
    return f"{op.name}.{op.overload}" if op.overload else op.name


def with_operators(program, names, path):
    """A copy of a program of one method, with another table of operators."""
    stored = deserialize_pte_binary(program.read_bytes()).program
    stored.execution_plan[0].operators = [schema.Operator(*n.partition(".")[::2]) for n in names]
    Path(path).write_bytes(bytes(serialize_pte_binary(PTEFile(stored))))
    return path


def load(path):
    return yaml.safe_load(Path(path).read_text())


def in_order(oplist):
    """ExecuTorch's lists come from sets, and repeat a key for calls that differ in scalars."""
    for op in oplist["operators"].values():
        op["debug_info"] = sorted(op["debug_info"])
    keys = oplist["et_kernel_metadata"]
    return oplist | {"et_kernel_metadata": {name: sorted(set(keys[name])) for name in keys}}


def oplist_of_executorch(program):
    gen_oplist.gen_oplist(Path("executorch.yaml"), model_file_path=str(program))
    return load("executorch.yaml")


@pytest.mark.parametrize("name", ["dtypes", "sizes", "delegated", "empty"])
def test_functions_yaml_is_that_of_executorch(programs, name):
    taper("ops", "--model_file_path", programs[name], "--output_path", "functions.yaml")
    gen_ops_def.dump_yaml(programs[name], "executorch.yaml")
    assert Path("functions.yaml").read_text() == Path("executorch.yaml").read_text()


def test_functions_yaml_has_the_schema_of_every_operator_of_pytorch_and_of_executorch(programs):
    names = {*torch._C._dispatch_get_all_op_names(), *_get_operator_names()}
    names = sorted(name for name in names if name.startswith("aten::"))
    program = with_operators(programs["empty"], names, "all.pte")
    done = taper("ops", program, "--output_path", "functions.yaml")
    gen_ops_def.dump_yaml(program, "executorch.yaml")
    assert Path("functions.yaml").read_text() == Path("executorch.yaml").read_text()
    assert int(re.search(r"(\d+) operators", done.stdout)[1]) > 3000


def test_functions_yaml_covers_every_method_and_warns_of_other_operators(programs):
    chosen = [programs[name] for name in ("methods", "sizes", "dtypes")]
    listed = [full_name(op) for p in chosen for plan in plans_of(p) for op in plan.operators]
    names = list(dict.fromkeys(listed))
    others = [name for name in names if not name.startswith("aten::")]
    assert len(names) < len(listed)
    assert {name.partition(":")[0] for name in others} == {"executorch_prim", "dim_order_ops"}

    done = taper("ops", *chosen, "--output_path", "functions.yaml")
    gen_ops_def.dump_yaml(with_operators(programs["empty"], names, "one.pte"), "executorch.yaml")
    assert Path("functions.yaml").read_text() == Path("executorch.yaml").read_text()
    assert re.findall(r"^warning: no entry is written for (\S+):", done.stderr, re.M) == others


@pytest.mark.parametrize("name", NAMES)
def test_the_operator_list_is_that_of_executorch(programs, name):
    taper("ops", programs[name], "--oplist", "ours.yaml")
    assert load("ours.yaml") == in_order(oplist_of_executorch(programs[name]))


def test_the_list_for_many_programs_is_that_of_executorch_merged(programs):
    taper("ops", *programs.values(), "--oplist", ".")
    lists = [SelectiveBuilder.from_yaml_dict(oplist_of_executorch(p)) for p in programs.values()]
    merged = reduce(combine_selective_builders, lists).to_dict()
    assert load("selected_operators.yaml") == in_order(merged)


def test_executorch_selects_dtypes_from_the_list(programs):
    taper("ops", programs["methods"], "--oplist", "ours.yaml")
    gen_selected_op_variants.write_selected_op_variants("ours.yaml", ".")
    header = Path("selected_op_variants.h").read_text()
    assert re.search(r'"index.Tensor_out".*\n.*ScalarType::Long', header)
    assert "ScalarType::Double" not in header


def test_the_table_counts_calls_and_names_dtypes(programs):
    calls = Counter(
        full_name(plan.operators[instruction.instr_args.op_index])
        for program in programs.values()
        for plan in plans_of(program)
        for instruction in plan.chains[0].instructions
        if isinstance(instruction.instr_args, schema.KernelCall)
    )
    report = json.loads(taper("ops", *programs.values(), "--json").stdout)
    assert {op["name"]: op["count"] for op in report["operators"]} == calls
    assert report["delegates"] == [{"name": "XnnpackBackend", "count": 2}]

    def rows(name):
        lines = taper("ops", programs[name]).stdout.splitlines()
        return [re.split(r"\s{2,}", line.strip()) for line in lines]

    types = "bfloat16, bool, complex64, float16, float32, float64, int16, int32, int64, int8, uint8"
    assert rows("dtypes")[:2] == [["operator", "dtypes", "count"], ["aten::mul.out", types, "11"]]
    assert rows("delegated")[-1] == ["XnnpackBackend", "2"]
    assert rows("empty") == [["no operators"]]
    assert not list(Path().iterdir())


def test_a_bundle_lists_as_its_program():
    program = exir.to_edge(exported(torch.sin, X)).to_executorch()
    bundle = BundledProgram(program, [MethodTestSuite("forward", [MethodTestCase((X,), X.sin())])])
    Path("m.bpte").write_bytes(serialize_from_bundled_program_to_flatbuffer(bundle))
    assert taper("ops", "m.bpte").stdout.split()[3:] == ["aten::sin.out", "float32", "1"]


def test_names_and_paths_stay_text(programs):
    names = ["yes", "a: [b] #c", 'x"\\\n- y', "\x1b[2J", "é😀\u2028\x85", "n" * 2000, "aten::none"]
    for path in ("null", "1.5", "a: b\n#é😀"):
        with_operators(programs["empty"], names, path)
        done = taper("ops", path, "--oplist", "ours.yaml", "--output_path", "functions.yaml")
        assert load("ours.yaml") == oplist_of_executorch(path)
    assert load("functions.yaml") == []
    assert "aten::none: PyTorch has no schema" in done.stderr
    assert done.stderr.count("\n") == len(names)
    assert "\x1b" not in done.stderr + taper("ops", path).stdout


def test_a_failure_leaves_every_file_as_it_was(programs, source):
    Path("m.pte").write_bytes(programs["methods"].read_bytes())
    Path("cut.pte").write_bytes(programs["methods"].read_bytes()[:200])
    Path("old.yaml").write_text("old")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    old = ("--output_path", "old.yaml")
    assert "cut.pte: it is truncated" in failure("ops", "m.pte", "cut.pte", *old)
    assert "cannot open absent.pte" in failure("ops", "absent.pte", *old)
    assert "taper compile" in failure("ops", source, *old)
    assert "would replace the input" in failure("ops", "m.pte", "--oplist", "./m.pte", *old)
    assert "are both" in failure("ops", "m.pte", "--oplist", "./old.yaml", *old)
    assert "cannot write" in failure("ops", "m.pte", "--oplist", "absent/list.yaml", *old)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["--oplist", "list.yaml"],
        ["m.pte", "--oplist", ""],
        ["m.pte", "--model_file_path", "m.pte"],
        ["m.pte", "--supported"],
        ["--supported", "--output_path", "functions.yaml"],
    ],
)
def test_misuse_is_a_usage_error(arguments):
    assert "taper ops --help" in taper("ops", *arguments, status=2).stderr
