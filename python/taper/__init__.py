"""Compiles PyTorch models into ExecuTorch programs, and runs them.

taper.compile(module, (x,)).save("model.pte")
y = taper.load("model.pte")(x)
"""

from taper._compile import Compiled, compile
from taper._errors import (
    CancelledError,
    DeviceError,
    Error,
    FileError,
    InvalidArgumentError,
    InvalidFileError,
    UnsupportedError,
)
from taper._generate import Generation
from taper._model import Method, Model, inspect, load
from taper._native import devices, memory_limit, set_memory_limit
from taper._native import version as _version
from taper._pretrained import from_pretrained
from taper._reports import Check, Inspection, Profile
from taper._signature import TensorInfo

__version__ = _version()
__all__ = [
    "CancelledError",
    "Check",
    "Compiled",
    "DeviceError",
    "Error",
    "FileError",
    "Generation",
    "Inspection",
    "InvalidArgumentError",
    "InvalidFileError",
    "Method",
    "Model",
    "Profile",
    "TensorInfo",
    "UnsupportedError",
    "compile",
    "devices",
    "from_pretrained",
    "inspect",
    "load",
    "memory_limit",
    "set_memory_limit",
]
