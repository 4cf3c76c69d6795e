"""Exports one of the suite's models, quantized as ExecuTorch's documentation does it."""

import argparse
from collections.abc import Callable
from pathlib import Path

import torch
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
from models import MODELS, Model, export
from torch import nn
from torchao import quantization as ao
from torchao.quantization import pt2e
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e


def to_int8(model: Model, folder: Path) -> None:
    """Static activations, and weights by channel. ONNX Runtime starts from float.pt2."""
    program = torch.export.export(model.module.eval(), model.inputs)
    torch.export.save(program, folder / "float.pt2")
    config = xnnpack.get_symmetric_quantization_config(is_per_channel=True)
    observed = prepare_pt2e(program.module(), xnnpack.XNNPACKQuantizer().set_global(config))
    observed(*model.inputs)
    model.module = convert_pt2e(observed)
    pt2e.allow_exported_model_train_eval(model.module)


def to_int4(model: Model, _folder: Path) -> None:
    """Groups of 32 with dynamic int8 activations, and the embedding in the same groups."""
    groups = ao.PerGroup(32)
    int4 = torch.int4  # type: ignore[attr-defined]
    table = ao.IntxWeightOnlyConfig(int4, groups)
    ao.quantize_(model.module, table, lambda layer, _: isinstance(layer, nn.Embedding))
    ao.quantize_(model.module, ao.Int8DynamicActivationIntxWeightConfig(int4, groups))


FORMATS: dict[str, Callable[[Model, Path], None]] = {"int8": to_int8, "int4": to_int4}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=MODELS)
    parser.add_argument("format", choices=FORMATS)
    parser.add_argument("-o", dest="folder", type=Path, required=True)
    options = parser.parse_args()
    export(options.name, options.folder, FORMATS[options.format])
