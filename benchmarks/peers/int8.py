"""Times `--quantize int8` beside ONNX Runtime's and NNCF's int8 on trained models, with errors.

Images are crops of scikit-image's photographs. Text is from Ambrose Bierce's "The Devil's
Dictionary" (1911), in Debian's dict-devil. No picture or passage is both calibrated and tested on.
"""

import argparse
import contextlib
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import convert
import numpy as np
import skimage.data
import taper
import telemetry
import torch
import transformers
from corpus import dictionary_text
from precision import ROUNDS, Runner, fastest, load_taper
from torch import Tensor, nn
from torchvision.transforms import v2

import engines
from engines import Arrays, Call

CALIBRATIONS, TESTS = 32, 16
USELESS_ERROR = 0.5
IMAGE_MODELS = [
    "timm/resnet18.a1_in1k",
    "timm/resnet50.a1_in1k",
    "google/vit-base-patch16-224",
    "facebook/dinov2-small",
]
TEXT_MODELS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "intfloat/e5-small-v2",
    "distilbert/distilbert-base-uncased",
]
HEADER = (
    "| Model | float32 | int8 | Error | Calibrated | Error | Fastest peer | Ratio "
    "| Least error of a peer |\n"
    "|---" + "|--:" * 8 + "|"
)


class Embedding(nn.Module):
    """The mean of a transformer's last hidden states."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = transformers.AutoModel.from_pretrained(name)

    def forward(self, x: Tensor) -> Tensor:
        return torch.mean(self.model(x).last_hidden_state, 1)


def load_model(name: str) -> nn.Module:
    if not name.startswith("timm/"):
        return Embedding(name).eval()
    import timm

    model: nn.Module = timm.create_model(name.removeprefix("timm/"), pretrained=True)
    return model.eval()


def crops(pictures: list[str], count: int) -> list[Tensor]:
    prepare = v2.Compose(
        [
            v2.ToImage(),
            v2.RandomResizedCrop(224, scale=(0.2, 1)),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ]
    )
    images = [getattr(skimage.data, picture)() for picture in pictures]
    return [
        prepare(images[k % len(images)])[None].as_subclass(Tensor).contiguous()
        for k in range(count)
    ]


def make_inputs(name: str) -> list[Tensor]:
    """Those to calibrate on, and then those to test on."""
    if name in IMAGE_MODELS:
        torch.manual_seed(0)
        return crops(["astronaut", "coffee"], CALIBRATIONS) + crops(["chelsea", "rocket"], TESTS)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    text = dictionary_text()
    return [
        tokenizer(
            text[start:][:1000], max_length=128, truncation=True, return_tensors="pt"
        ).input_ids
        for start in range(0, 1000 * (CALIBRATIONS + TESTS), 1000)
    ]


def quantize_with_peers(source: Path, samples: list[Arrays]) -> list[Path]:
    import nncf
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    import openvino

    # ONNX Runtime's shape inference trips on the shapes that the exporter notes.
    floats = convert.as_onnx(source)
    model = onnx.load(floats)
    del model.graph.value_info[:]
    onnx.save(model, floats)
    dynamic, static, xml = (
        source.with_name(n) for n in ["dynamic.onnx", "static.onnx", "nncf.xml"]
    )
    quantize_dynamic(floats, dynamic, ["MatMul", "Gather"], per_channel=True, reduce_range=True)
    convert.quantize_onnx(floats, static, samples)
    graph = openvino.Core().read_model(floats)
    has_attention = any(op.get_type_name() == "Softmax" for op in graph.get_ops())
    kind = nncf.ModelType.TRANSFORMER if has_attention else None
    quantized = nncf.quantize(
        graph, nncf.Dataset(samples), subset_size=len(samples), model_type=kind
    )
    openvino.save_model(quantized, xml, compress_to_fp16=False)
    # The first leaves convolutions as floats, and so is no int8 peer of a CNN.
    return [dynamic, static, xml] if has_attention else [static, xml]


def load_all(source: Path, samples: list[Arrays], threads: int) -> dict[str, Call]:
    programs = {
        "float32": taper.compile(source),
        "int8": taper.compile(source, quantize="int8"),
        "calibrated": taper.compile(source, quantize="int8", calibrate=map(tuple, samples)),
    }
    calls = {name: load_taper(program, threads, "fp32") for name, program in programs.items()}
    with contextlib.redirect_stdout(sys.stderr):
        for path in quantize_with_peers(source, samples):
            engine: Callable[[int], engines.Loader] = (
                engines.openvino if path.suffix == ".xml" else engines.onnxruntime
            )
            calls[f"peer {path.stem}"] = engine(threads)(path)
    return calls


def measure(name: str, threads: int) -> dict[str, Runner]:
    model, inputs = load_model(name), make_inputs(name)
    with torch.no_grad():
        tests = [([x.numpy()], model(x).numpy()) for x in inputs[CALIBRATIONS:]]

    def error_of(call: Call) -> float:
        return statistics.mean(
            float(np.linalg.norm(call(x)[0] - y) / np.linalg.norm(y - y.mean())) for x, y in tests
        )

    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "model.pt2")
        torch.export.save(torch.export.export(model, (inputs[0],)), source)
        calls = load_all(source, [[x.numpy()] for x in inputs[:CALIBRATIONS]], threads)
        runners = {engine: Runner(call, error_of(call)) for engine, call in calls.items()}
        for _ in range(ROUNDS):
            for runner in runners.values():
                runner.time_round(tests[0][0])
    return runners


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", default=IMAGE_MODELS + TEXT_MODELS)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    telemetry.turn_off()
    print(HEADER)
    medians = []
    for name in arguments.models:
        runners = measure(name, arguments.threads)
        peer = fastest(runners, "peer", USELESS_ERROR)
        ratios = np.divide(peer.rounds, runners["calibrated"].rounds)
        medians.append(float(np.median(ratios)))
        cells = [name.split("/")[1], f"{runners['float32'].milliseconds:.3g}"]
        for own in runners["int8"], runners["calibrated"]:
            cells += [f"{own.milliseconds:.3g}", f"{own.error:.3f}"]
        cells += [
            f"{peer.milliseconds:.3g}",
            f"{medians[-1]:.2f} ({ratios.min():.2f} to {ratios.max():.2f})",
            f"{min(r.error for key, r in runners.items() if key.startswith('peer')):.3f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
    print(f"| Geometric mean | | | | | | | {statistics.geometric_mean(medians):.2f} | |")


if __name__ == "__main__":
    main()
