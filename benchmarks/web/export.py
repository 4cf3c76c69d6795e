"""Writes a model of the suite in the formats that the browser's race needs, with PyTorch's answer.

NAME.json describes the call, whose tensors are in raw files. Files that exist are kept.
"""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import convert
import models
import numpy as np
import telemetry


def write_tensor(array: np.ndarray[Any, Any], path: Path) -> dict[str, object]:
    array.tofile(path)
    return {"file": path.name, "dtype": str(array.dtype), "shape": array.shape}


def describe_call(name: str, source: Path, folder: Path) -> None:
    inputs = np.load(source.with_name("call.npz")).values()
    (expected,) = np.load(source.with_name("expected.npz")).values()
    call = {
        "inputs": [write_tensor(x, folder / f"{name}.input{k}.bin") for k, x in enumerate(inputs)],
        "expected": write_tensor(expected, folder / f"{name}.expected.bin"),
    }
    (folder / f"{name}.json").write_text(json.dumps(call))


def export(name: str, file: str, folder: Path, options: argparse.Namespace) -> None:
    source = folder / name / "model.pt2"
    call = source.with_name("call.npz")
    target = folder / f"{name}.{file}"
    if target.exists():
        return
    if not source.exists():
        source.parent.mkdir(parents=True, exist_ok=True)
        models.export(name, source.parent)
        describe_call(name, source, folder)
    compile_ = [options.taper, "compile", source, "-o", target]
    match file:
        case "pte":
            subprocess.run(compile_, check=True)
        case "int8.pte":
            subprocess.run([*compile_, "--quantize", "int8", "--calibrate", call], check=True)
        case "onnx":
            shutil.move(convert.as_onnx(source), target)
        case "int8.onnx":
            export(name, "onnx", folder, options)
            quantize_onnx(folder / f"{name}.onnx", target, list(np.load(call).values()))
        case "tflite":
            script = Path(__file__).with_name("to_litert.py")
            subprocess.run([options.litert_python, script, source, target], check=True)


def quantize_onnx(floats: Path, target: Path, call: list[Any]) -> None:
    """Static for a CNN and dynamic for a transformer, as ONNX Runtime's documentation advises."""
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    model = onnx.load(floats)
    if any(node.op_type == "Softmax" for node in model.graph.node):
        # ONNX Runtime's shape inference trips on the shapes that the exporter notes.
        del model.graph.value_info[:]
        quantize_dynamic(model, target, ["MatMul", "Gemm", "Gather"], per_channel=True)
    else:
        convert.quantize_onnx(floats, target, [call])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=models.MODELS)
    parser.add_argument("-o", dest="folder", type=Path, required=True)
    parser.add_argument("--files", default="pte,onnx,int8.pte,int8.onnx,tflite")
    parser.add_argument("--taper", default="build/taper")
    parser.add_argument("--litert-python", default=sys.executable)
    arguments = parser.parse_args()
    telemetry.turn_off()
    for model_name in arguments.names:
        for suffix in arguments.files.split(","):
            export(model_name, suffix, arguments.folder, arguments)
