"""Each peer at its fastest setting that keeps float32.

A peer's function does its imports and returns a loader, so that they count towards neither the time
to load nor the memory.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = list[NDArray[Any]]
Call = Callable[[Arrays], Arrays]
Loader = Callable[[Path], Call]


def executorch(threads: int) -> Loader:
    import executorch.kernels.quantized  # noqa: F401 (registers kernels)
    import torch
    from executorch.extension.pybindings import portable_lib

    torch.set_num_threads(threads)
    portable_lib._unsafe_reset_threadpool(threads)

    def load(path: Path) -> Call:
        forward = portable_lib._load_for_executorch(str(path)).forward
        return lambda inputs: [
            output.numpy()
            for output in forward(list(map(torch.from_numpy, inputs)), clone_outputs=False)
        ]

    return load


def onnxruntime(threads: int) -> Loader:
    from onnxruntime import InferenceSession, SessionOptions

    def load(path: Path) -> Call:
        options = SessionOptions()
        options.intra_op_num_threads = threads
        session = InferenceSession(path, options)
        names = [argument.name for argument in session.get_inputs()]
        return lambda inputs: session.run(None, dict(zip(names, inputs, strict=True)))

    return load


def openvino(threads: int, precision: str = "f32") -> Loader:
    from openvino import Core

    # Left alone, it picks bfloat16 where the processor has that, and one thread for each core.
    settings = {
        "INFERENCE_PRECISION_HINT": precision,
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,
    }

    def load(path: Path) -> Call:
        request = Core().compile_model(path, "CPU", settings).create_infer_request()
        return lambda inputs: list(
            request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()
        )

    return load


def ncnn(threads: int) -> Loader:
    from ncnn import Mat, Net

    def load(path: Path) -> Call:
        net = Net()
        net.opt.num_threads = threads
        for option in ["use_fp16_storage", "use_bf16_storage", "use_vulkan_compute"]:
            setattr(net.opt, option, False)
        if net.load_param(str(path)) or net.load_model(str(path.with_suffix(".bin"))):
            raise ValueError(f"ncnn cannot load {path}")
        input_names, output_names = net.input_names(), net.output_names()

        def call(inputs: Arrays) -> Arrays:
            """Its tensors have no batch axis, and it may write to an input."""
            with net.create_extractor() as extractor:
                for name, (item,) in zip(input_names, inputs, strict=True):
                    extractor.input(name, Mat(item).clone())
                results = [extractor.extract(name)[1] for name in output_names]
                return [np.array(result)[np.newaxis] for result in results]

        return call

    return load


def mnn(threads: int) -> Loader:
    from MNN import expr, nn

    runtimes = []  # A module does not keep its runtime alive.

    def load(path: Path) -> Call:
        settings = {"backend": "CPU", "precision": "high", "numThread": threads}
        runtimes.append(nn.create_runtime_manager((settings,)))
        module = nn.load_module_from_file(str(path), [], [], runtime_manager=runtimes[-1])

        def call(inputs: Arrays) -> Arrays:
            variables = [expr.const(x, list(x.shape), expr.NCHW, expr.float) for x in inputs]
            results = [expr.convert(y, expr.NCHW) for y in module.forward(variables)]
            return [result.read().copy() for result in results]

        return call

    return load


PEERS: dict[str, Callable[[int], Loader]] = {
    "executorch": executorch,
    "onnxruntime": onnxruntime,
    "openvino": openvino,
    "ncnn": ncnn,
    "mnn": mnn,
}
