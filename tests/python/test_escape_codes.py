"""Nothing that a model or a file's name holds may steer the terminal."""

import json
import subprocess
import warnings

import numpy as np
import pytest
import taper as package
import torch
from harness import BUILD, Lambda
from torch.export import Dim

# An escape sequence, a carriage return, a C1 control and a right-to-left override.
CODES = "\x1b[2J\r\x9b\u202e"
SHOWN = r"\x1b[2J\x0d\xc2\x9b\xe2\x80\xae"


def assert_harmless(text):
    assert not set(text) & {"\x1b", "\r", "\x9b", "\u202e"}, ascii(text)


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """Its name, its source lines, its input and the message of its check have the codes."""

    def f(_, x):
        torch._assert_async(x.sum() > 0, f"é{CODES}")
        return x.cumsum(0)

    program = torch.export.export(Lambda(f), (torch.ones(3),), dynamic_shapes=(({0: Dim("n")},),))
    for node in program.graph.nodes:
        node.meta["stack_trace"] = f'File "{CODES}.py", line 1, in f\n    {CODES}'
    path = tmp_path_factory.mktemp("hostile") / "m.pt2"
    torch.export.save(program, path)
    return path.rename(path.with_name(f"{CODES}.pt2"))


def test_no_command_prints_them(hostile):
    def printed(*arguments):
        done = subprocess.run([BUILD / "taper", *arguments], capture_output=True, timeout=120)
        text = (done.stdout + done.stderr).decode()
        assert_harmless(text)
        return text

    program, call = f"{CODES}.pte", f"{CODES}.npz"
    np.savez(call, np.ones(3, np.float32))
    np.save("negative.npy", -np.ones(3, np.float32))
    method = ("--method", f"{CODES}={hostile}")
    for arguments in [
        ("compile", hostile, "-o", program, "--backend", "xnnpack", *method),
        ("run", program, "-i", call, call),
        ("run", program, "-i", call, "--profile"),
        ("run", program, "-m", "absent"),
        ("run", program, "--threads", CODES),
        ("check", program, "-m", CODES, "-i", call, "--only-given"),
        ("inspect", program, "--tensorboard", CODES),
        ("ops", program, "--oplist", f"{CODES}.yaml"),
    ]:
        assert SHOWN in printed(*arguments)
    assert f"é{SHOWN}\n  at {SHOWN}.py:1" in printed("run", program, "-i", "negative.npy")
    assert CODES in [
        each["name"] for each in json.loads(printed("inspect", program, "--json"))["methods"]
    ]


def test_python_neither_raises_nor_warns_with_them(hostile):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = package.load(package.compile(hostile, methods={CODES: hostile}))
    assert any(SHOWN in str(warning.message) for warning in caught)
    for method, inputs in [("forward", [-torch.ones(3)]), (CODES, [])]:
        with pytest.raises(package.Error) as raised:
            model[method](*inputs)
        assert SHOWN in str(raised.value)
        assert_harmless(str(raised.value) + raised.value.location)
    assert_harmless(repr(model.profile(torch.ones(3))) + repr(package.inspect(hostile)))
