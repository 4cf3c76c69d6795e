"""What taper needs of an exported program, and `torch.export.save` leaves out.

It is saved in the archive as `extra/taper.json`, which src/import/pt2 reads.
"""

import copy
import json
import math
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram

_TAGS = {bool: "as_bool", int: "as_int", float: "as_float", str: "as_string"}


def _plain(value: Any) -> Any:
    """JSON has no infinity or NaN, so PyTorch stores their names."""
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value


def _default_of(formal: Any) -> dict[str, Any]:
    """The default value, spelled as PyTorch serializes an argument."""
    value, kind = formal.default_value, formal.type
    if value is None:
        return {"as_none": True}
    if not isinstance(value, list):
        return {_TAGS[type(value)]: _plain(value)} if type(value) in _TAGS else {f"as_{kind}": None}
    if isinstance(kind, torch.OptionalType):
        kind = kind.getElementType()
    item = str(kind.getElementType()).lower().replace("optional[tensor]", "optional_tensor")
    return {f"as_{item}s": [_plain(each) for each in value]}


def _inputs_of(overload: Any) -> list[tuple[str, str]]:
    return [(each.name, str(each.type)) for each in overload._schema.arguments if not each.is_out]


def _out_overload_of(operator: Any) -> str | None:
    """The name of the overload that takes the same inputs and writes to outs, if there is one."""
    for name in operator.overloadpacket.overloads():
        other = getattr(operator.overloadpacket, name)
        has_outs = any(each.is_out for each in other._schema.arguments)
        if has_outs and _inputs_of(other) == _inputs_of(operator):
            return str(other._schema.overload_name)
    return None


def _schema_of(operator: Any) -> dict[str, Any]:
    formals = operator._schema.arguments
    return {
        "arguments": [
            {"name": each.name, "type": str(each.type), "default": _default_of(each)}
            for each in formals
        ],
        "mutates": any(each.alias_info is not None for each in formals),
        "out_overload": _out_overload_of(operator),
    }


def _custom_operators(program: ExportedProgram) -> dict[str, Any]:
    targets = {
        node.target
        for module in program.graph_module.modules()
        if isinstance(module, torch.fx.GraphModule)
        for node in module.graph.nodes
        if isinstance(node.target, torch._ops.OpOverload) and node.target.namespace != "aten"
    }
    return {str(target): _schema_of(target) for target in targets}


def _dim_names(program: ExportedProgram) -> dict[str, str]:
    """The name of the `Dim` behind each symbol, as the export's shape environment remembers it."""
    values = [node.meta.get("val") for node in program.graph.find_nodes(op="placeholder")]
    sizes: list[Any] = [
        size for value in values if isinstance(value, torch.Tensor) for size in value.shape
    ]
    dynamic: list[Any] = [size.node for size in sizes if isinstance(size, torch.SymInt)]
    names = {}
    for size in dynamic:
        by_source = size.shape_env.source_name_to_debug_name
        for symbol in size.expr.free_symbols:
            for source in size.shape_env.var_to_sources.get(symbol, ()):
                key = source.name() if callable(source.name) else source.name
                # The root of `2 * n` is a source of its own if no dimension is `n` itself.
                is_root = hasattr(source, "source_name") and by_source
                name = key if is_root else by_source.get(key, "")
                if name.isidentifier():
                    names[str(symbol)] = name
    return names


def _storages(program: ExportedProgram) -> dict[str, str]:
    """For each stored tensor that shares its storage, the name of the first that has it."""
    sharing: dict[int, list[str]] = {}
    for name, value in {**program.state_dict, **program.constants}.items():
        tensor: Any = value
        is_plain = type(value) in (torch.Tensor, torch.nn.Parameter)
        if is_plain and tensor.layout == torch.strided and not tensor.is_meta and tensor.numel():
            sharing.setdefault(tensor.untyped_storage().data_ptr(), []).append(name)
    return {name: names[0] for names in sharing.values() if len(names) > 1 for name in names}


def _resolved(tensors: dict[str, Any]) -> dict[str, Any]:
    """`conj()` only sets a bit, which is not saved."""
    return {
        name: each.resolve_conj().resolve_neg()
        if isinstance(each, torch.Tensor) and (each.is_conj() or each.is_neg())
        else each
        for name, each in tensors.items()
    }


def save(program: ExportedProgram, path: Path) -> None:
    program = copy.copy(program)
    program._state_dict = _resolved(program.state_dict)
    program._constants = _resolved(program.constants)
    notes = {
        "operators": _custom_operators(program),
        "dim_names": _dim_names(program),
        "storages": _storages(program),
    }
    torch.export.save(program, path, extra_files={"taper.json": json.dumps(notes, sort_keys=True)})
