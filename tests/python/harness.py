"""Drives the taper command, and exports cases for it."""

import copy
import json
import os
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

ROOT = Path(__file__).parents[2]
BUILD = ROOT / os.environ.get("TAPER_BUILD", "build")


def taper(*arguments, status=0, **options):
    command = [BUILD / "taper", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == status, done.stderr or done.stdout
    assert not re.search("Validation (Error|Warning|Performance)", done.stdout), done.stdout
    return done


def failure(*arguments, **options):
    """The one error that a failing command prints."""
    done = taper(*arguments, status=1, **options)
    assert done.stdout == ""
    assert done.stderr.startswith("error: ")
    assert done.stderr.count("error: ") == 1
    return done.stderr


def patched(program, old, new):
    """Its bytes with a replacement. Without the marks of our checksums, it is anyone's file."""
    content = Path(program).read_bytes()
    assert old in content
    return content.replace(old, new).replace(b"taperXH1", bytes(8))


class Lambda(torch.nn.Module):
    """Calls `function(self, *inputs)`. Keywords become submodules, parameters or buffers."""

    def __init__(self, function, **members):
        super().__init__()
        self.function = function
        for name, member in members.items():
            is_buffer = type(member) is torch.Tensor
            setattr(self, name, torch.nn.Buffer(member) if is_buffer else member)

    def forward(self, *inputs):
        return self.function(self, *inputs)


@dataclass
class Case:
    """A module, and the inputs of successive calls to it."""

    module: torch.nn.Module
    calls: list = field(default_factory=list)
    # False where ExecuTorch's compiler cannot make a portable program that matches PyTorch. A test
    # checks that this is still so.
    executorch_compiles: bool = True
    # False where some nodes are meant for the reference engine.
    all_on_cpu: bool = True
    dynamic_shapes: Any = None


def case(module, *inputs, **options):
    """A module or plain function, with one call."""
    if not isinstance(module, torch.nn.Module):
        function = module
        module = Lambda(lambda _, *arguments: function(*arguments))
    return Case(module, [inputs], **options)


def traced(module, inputs, **options):
    module.eval()  # That of a quantized module returns nothing.
    return torch.export.export(module, copy.deepcopy(inputs), **options)


def export(module, inputs, path, **options):
    torch.export.save(traced(module, inputs, **options), path)
    return path


class Bfloat16Array(np.ndarray):
    """NumPy lacks bfloat16, so its values travel as float32, as the command has them."""


def as_array(value):
    tensor = torch.as_tensor(value).detach()
    if tensor.dtype == torch.bfloat16:
        return tensor.float().numpy().view(Bfloat16Array)
    if "float8" in str(tensor.dtype):
        return tensor.float().numpy()
    return tensor.resolve_conj().numpy().copy()


def arrays(tree):
    return [as_array(leaf) for leaf in pytree.tree_leaves(tree) if leaf is not None]


def pytorch_results(module, inputs):
    """The inputs that the call mutates, then its outputs."""
    inputs = copy.deepcopy(inputs)
    versions = [(x, x._version) for x in pytree.tree_leaves(inputs) if torch.is_tensor(x)]
    with torch.no_grad():
        outputs = module(*inputs)
    return arrays(([x for x, version in versions if x._version != version], outputs))


def save_calls(calls, folder):
    files = [folder / f"call{k}.npz" for k in range(len(calls))]
    for file, inputs in zip(files, calls, strict=True):
        np.savez(file, *arrays(inputs))
    return files


def run(model, calls, folder, *flags):
    """Returns each call's outputs, and the JSON report."""
    files = save_calls(calls, folder)
    done = taper("run", model, "-i", *files, "-o", folder / "out", "--json", *flags)
    results = [list(np.load(folder / "out" / file.name).values()) for file in files]
    return results, json.loads(done.stdout)


def kernels_in(rows):
    """The names of all that a profile's rows ran, sorted."""
    return sorted(name for row in rows for name in row["kernel"].split(" + "))


def allowed_error(wanted):
    """A hundred roundings, or two in 16 bits, at the size of the terms behind each element.

    Terms may cancel, so those are taken to be twice the element and the median together, and at
    most the largest element. A few large elements then cannot hide an error in the rest.
    """
    is_bfloat16 = isinstance(wanted, Bfloat16Array)
    epsilon = 2**-7 if is_bfloat16 else float(np.finfo(wanted.dtype).eps)
    roundings = 2 if is_bfloat16 or wanted.dtype == np.float16 else 100
    sizes = np.nan_to_num(np.asarray(np.abs(wanted), np.float64), posinf=0)
    typical = np.median(sizes[sizes > 0]) if sizes.any() else 0
    return roundings * epsilon * np.minimum(2 * (sizes + typical), sizes.max(initial=0))


def assert_match(results, expected):
    for got_call, wanted_call in zip(results, expected, strict=True):
        for k, (got, wanted) in enumerate(zip(got_call, wanted_call, strict=True)):
            label = f"output {k}"
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), label
            if wanted.dtype.kind in "fc":
                wide = np.asarray(got, np.promote_types(got.dtype, np.float64))
                with np.errstate(invalid="ignore"):
                    is_near = np.abs(wide - wanted) <= allowed_error(wanted)
                got = np.where(is_near, wanted, got)
            np.testing.assert_array_equal(got, wanted, label)
