"""Builds executorch_app.cc against the runtime in ExecuTorch's wheel, and runs programs on it."""

import os
import subprocess
from pathlib import Path

import executorch
import pytest


@pytest.fixture(scope="session")
def executorch_app(tmp_path_factory):
    """Takes a program and the methods to call, and returns the floats of each call's outputs."""
    wheel = Path(next(iter(executorch.__path__)))
    binary = tmp_path_factory.mktemp("executorch") / "app"
    command = [
        os.environ.get("CXX", "c++"),
        *("-std=c++17", "-w", Path(__file__).with_suffix(".cc"), "-o", binary),
        *(f"-I{wheel}/include", f"-I{wheel}/include/executorch/runtime/core/portable_type/c10"),
        *("-DC10_USING_CUSTOM_GENERATED_MACROS", "-DET_EVENT_TRACER_ENABLED"),
        *(f"-L{wheel}/lib", f"-Wl,-rpath,{wheel}/lib", "-Wl,--no-as-needed"),
        *("-lexecutorch", "-lexecutorch_kernels_optimized", "-lexecutorch_backend_xnnpack"),
    ]
    subprocess.run(command, check=True)

    def run(program, *methods):
        done = subprocess.run([binary, program, *methods], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return [[float(word) for word in line.split()] for line in done.stdout.splitlines()]

    return run
