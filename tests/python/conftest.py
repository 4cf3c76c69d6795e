import atexit
import functools
import gc
import os
import sys

import numpy as np
import pytest
import torch
import torch._export.utils as export_utils
from browser import chromium, page  # noqa: F401
from executorch_app import executorch_app  # noqa: F401
from exported import exported  # noqa: F401
from harness import BUILD, export, taper
from inspect_page import viewer  # noqa: F401
from timed_program import TimedProgram

# OpenVINO's Python packages report usage unless told not to. taper finds the library by the last.
os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", NNCF_CI="1", VIRTUAL_ENV=sys.prefix)

# Each decomposition would look up all composite operators again, once for each namespace. One that
# is registered later is in `torch.ops` by the time that a graph holds it.
export_utils._materialize_cpp_cia_ops = functools.cache(export_utils._materialize_cpp_cia_ops)
# Idle OpenMP threads spin, on a core that another test is using.
torch.set_num_threads(1)
gc.set_threshold(100_000)


def pytest_collection_finish():
    """The imports leave a million objects, which each full collection would visit."""
    gc.freeze()
    atexit.register(gc.unfreeze)  # Otherwise nanobind reports them as leaks.


class Scale(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.arange(3.0) + 1)

    def forward(self, image, offset):
        return image * self.gain + offset, offset.sum()


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """A .pt2 that takes float32[2, 3] `image` and int64[2, 3] `offset`."""
    example = (torch.ones(2, 3), torch.ones(2, 3, dtype=torch.int64))
    return export(Scale(), example, tmp_path_factory.mktemp("scale") / "scale.pt2")


@pytest.fixture(scope="session")
def program(source):
    taper("compile", source, "-o", source.with_suffix(".pte"))
    return source.with_suffix(".pte")


@pytest.fixture(scope="session")
def timed(tmp_path_factory):
    return TimedProgram.make(tmp_path_factory.mktemp("timed"))


@pytest.fixture
def image():
    return np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def offset():
    return np.array([[10, 20, 30], [40, 50, 60]])


@pytest.fixture(scope="session", autouse=True)
def _with_vulkan_validated_and_no_cache_of_the_user(tmp_path_factory):
    """The layer prints to stdout, where `harness.taper` looks for its messages."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation")
        patch.setenv(
            "VK_LAYER_ENABLES", "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT"
        )
        # Newer layers look into dispatches only on request, and remark on the setting above.
        patch.setenv("VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC", "1")
        patch.setenv("VK_LAYER_MESSAGE_ID_FILTER", "VALIDATION-SETTINGS")
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        # Most of a run on lavapipe is compiling, so all processes share what it has compiled.
        patch.setenv("MESA_SHADER_CACHE_DIR", str(BUILD / "shader-cache"))
        yield


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
