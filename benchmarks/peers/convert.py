"""Stands in for `taper compile`: converts a .pt2 into the file that a peer runs."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import telemetry


def lower(source: Path, target: Path, partitioners: list[Any]) -> None:
    """Reports its own time, which leaves out Python's imports."""
    import torch
    import torchao.quantization  # noqa: F401 (registers operators)
    from executorch import exir
    from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass

    def lowered(program: torch.export.ExportedProgram) -> bytes:
        has_subclasses = any("torchao" in str(node.target) for node in program.graph.nodes)
        config = exir.EdgeCompileConfig(_check_ir_validity=False)
        edge = exir.to_edge_transform_and_lower(
            program, partitioner=partitioners, compile_config=config
        )
        settings = exir.ExecutorchBackendConfig(
            passes=[InitializedMutableBufferPass([""])],
            do_quant_fusion_and_const_prop=has_subclasses,
        )
        return bytes(edge.to_executorch(settings).buffer)

    lowered(torch.export.export(torch.nn.ReLU(), (torch.ones(1),)))  # Finishes the lazy imports.
    start = time.perf_counter()
    target.write_bytes(lowered(torch.export.load(source)))
    print(json.dumps({"compile_ms": 1e3 * (time.perf_counter() - start)}))


def to_xnnpack(source: Path, target: Path) -> None:
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

    lower(source, target, [XnnpackPartitioner()])


def as_onnx(source: Path) -> Path:
    """Three peers start from this, so it is kept beside the source."""
    kept = source.with_suffix(".onnx")
    if not kept.exists():
        import torch

        with tempfile.TemporaryDirectory(dir=source.parent) as folder:
            whole = Path(folder, kept.name)
            torch.onnx.export(
                torch.export.load(source), f=whole, external_data=False, verbose=False
            )
            whole.replace(kept)
    return kept.resolve()


def quantize_onnx(floats: Path, target: Path, samples: list[list[Any]]) -> None:
    """With static activations, in the types that ONNX Runtime is fastest on."""
    from onnxruntime import InferenceSession
    from onnxruntime import quantization as ort

    names = [argument.name for argument in InferenceSession(floats).get_inputs()]
    calls = (dict(zip(names, arrays, strict=True)) for arrays in samples)
    reader = SimpleNamespace(get_next=lambda: next(calls, None))
    ort.quantize_static(
        floats,
        target,
        reader,
        per_channel=True,
        reduce_range=True,
        activation_type=ort.QuantType.QUInt8,
    )


def to_onnx_int8(source: Path, target: Path) -> None:
    """ONNX Runtime quantizes the float model itself."""
    import numpy as np

    call = list(np.load(source.with_name("call.npz")).values())
    quantize_onnx(as_onnx(source.with_name("float.pt2")), target, [call])


def to_openvino(source: Path, target: Path) -> None:
    import torch

    import openvino

    model = openvino.convert_model(torch.export.load(source))
    openvino.save_model(model, target, compress_to_fp16=False)


def to_ncnn(source: Path, target: Path) -> None:
    import pnnx

    # pnnx writes many more files beside its input.
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        Path(folder, "net.onnx").symlink_to(as_onnx(source))
        subprocess.run([pnnx.EXEC_PATH, "net.onnx", "fp16=0"], cwd=folder, check=True)
        Path(folder, "net.ncnn.param").replace(target)
        Path(folder, "net.ncnn.bin").replace(target.with_suffix(".bin"))


def to_mnn(source: Path, target: Path) -> None:
    # MNN's own command uploads a log. The extension module that does the work does not.
    program = "import sys; from _tools import mnnconvert; mnnconvert(sys.argv)"
    flags = ["--framework=ONNX", f"--modelFile={as_onnx(source)}", f"--MNNModel={target}"]
    subprocess.run([sys.executable, "-c", program, *flags], check=True)


CONVERTERS: dict[str, Callable[[Path, Path], object]] = {
    "portable": lambda source, target: lower(source, target, []),
    "xnnpack": to_xnnpack,
    "onnx": lambda source, target: shutil.copy(as_onnx(source), target),
    "onnx-int8": to_onnx_int8,
    "openvino": to_openvino,
    "ncnn": to_ncnn,
    "mnn": to_mnn,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("format", choices=CONVERTERS)
    parser.add_argument("source", type=Path)
    parser.add_argument("-o", dest="target", type=Path, required=True)
    options = parser.parse_args()
    telemetry.turn_off()
    CONVERTERS[options.format](options.source, options.target)
