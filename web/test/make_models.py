"""Writes the programs that the package's tests load: make_models.py TAPER FOLDER

expected.json has inputs, and what PyTorch or the native command makes of them.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import nn
from torch.export import Dim

TAPER, FOLDER = Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve()
WORDS = "zero one two three four five six seven eight nine ten eleven".split()  # noqa: SIM905


def taper(*arguments):
    done = subprocess.run([TAPER, *arguments], cwd=FOLDER, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


class Function(nn.Module):
    def __init__(self, forward, **members):
        super().__init__()
        self.forward = forward.__get__(self)
        for name, member in members.items():
            if isinstance(member, nn.Module):
                self.add_module(name, member)
            else:
                self.register_buffer(name, member)


def export(name, module, *inputs, shapes=None):
    program = torch.export.export(module.eval(), inputs, dynamic_shapes=shapes)
    torch.export.save(program, FOLDER / f"{name}.pt2")


def compile_(name, *flags, source=None):
    taper("compile", f"{source or name}.pt2", "-o", f"{name}.pte", *flags)


def classifier():
    """It is large enough to be split among threads, and to have integer kernels."""
    layers = nn.Sequential(
        nn.Conv2d(3, 32, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(32, 64, 3, padding=1),
        nn.GELU(),
        nn.AdaptiveAvgPool2d(4),
        nn.Flatten(),
        nn.Linear(1024, 10),
    )
    x = torch.randn(1, 3, 32, 32)
    export("model", Function(lambda self, x: {"scores": self.layers(x)}, layers=layers), x)
    compile_("model")
    compile_("split", "--weights-out", "split.ptd", source="model")
    np.save(FOLDER / "x.npy", x.numpy())
    expected = {"x": x.flatten().tolist(), "scores": layers(x)[0].tolist()}
    for name in "int8", "int4":
        compile_(name, "--quantize", name, source="model")
        taper("run", f"{name}.pte", "-i", "x.npy", "-o", name)
        expected[name] = np.load(next((FOLDER / name).glob("*.npy")))[0].tolist()
    return expected


def colors():
    """Stands in for the manual's classifier, with a picture that is green in the middle."""
    module = Function(lambda self, pixels: (pixels / 255).mean((0, 1)))
    export("classifier", module, torch.zeros(224, 224, 3, dtype=torch.uint8))
    compile_("classifier")
    picture = Image.new("RGB", (300, 100), "red")
    picture.paste("green", (100, 0, 200, 100))
    picture.save(FOLDER / "cat.png")


def large():
    """It arrives in many chunks, outgrows the initial memory, and has many checksums."""
    table = torch.arange(5_000_000, dtype=torch.float32)
    export("large", Function(lambda self, at: self.table[at], table=table), torch.tensor([0]))
    compile_("large")
    (FOLDER / "large.pt2").unlink()


def dtypes():
    def forward(self, ids, mask, pixels, half, brain, wave, scale):
        return {
            "kept": ids * mask * scale,
            "negative": ids < 0,
            "inverse": 255 - pixels,
            "half": half * 2,
            "brain": brain * 2,
            "wave": wave * 1j,
        }

    ones = [torch.ones(2, dtype=dtype) for dtype in (torch.int64, torch.bool, torch.uint8)]
    ones += [torch.ones(2, dtype=dtype) for dtype in (torch.half, torch.bfloat16, torch.cfloat)]
    export("dtypes", Function(forward), *ones, 3)
    compile_("dtypes")


def shifts():
    """ExecuTorch lists their kernels in another way than the others'."""
    export("shifts", Function(lambda self, x: (x << 2, x >> 1)), torch.ones(2, dtype=torch.int32))
    compile_("shifts")


def shapes():
    def forward(self, points, grid, side):
        return points.sum(1), grid.T, torch.ones(side.shape[0], 2**20).cumsum(0)[-1, :1]

    rows, columns = Dim("rows", max=8), Dim("columns", max=8)
    sizes = ({0: Dim("count", max=8)}, {0: rows, 1: columns}, {0: Dim("side", max=2000)})
    inputs = torch.ones(2, 3), torch.ones(2, 4), torch.ones(2)
    export("shapes", Function(forward), *inputs, shapes=sizes)
    compile_("shapes")


def state():
    def add(self, x):
        return {"total": self.total.add_(x).clone()}

    export("state", Function(add, total=torch.zeros(2)), torch.ones(2))
    export("peek", Function(lambda self: {"twice": self.total * 2}, total=torch.zeros(2)))
    export("noise", Function(lambda self: {"noise": torch.rand(4)}))
    compile_("state", "--method", "peek=peek.pt2", "--method", "noise=noise.pt2")


def language():
    """It counts on from the last word. The variant with an encoder adds the sum of its audio."""

    def step(self, tokens, position):
        following = (tokens[:, -1:] + 1 + self.offset + 0 * position) % len(WORDS)
        self.offset.zero_()
        return 4 * (following == torch.arange(len(WORDS))).float()

    def encode(self, samples):
        return self.offset.copy_(samples.sum().long()[None]).clone()

    def module(forward):
        return Function(forward, offset=torch.zeros(1, dtype=torch.int64))

    call = torch.ones(1, 2, dtype=torch.int64), torch.zeros(1, dtype=torch.int64)
    export("chat", module(step), *call, shapes=({1: Dim("length", max=16)}, None))
    export("encode", module(encode), torch.ones(2), shapes=({0: Dim("samples", max=16)},))
    tokenizer = Tokenizer(
        models.WordPiece({word: k for k, word in enumerate(WORDS)}, unk_token="zero")
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    (FOLDER / "tokenizer").mkdir()
    tokenizer.save(str(FOLDER / "tokenizer/tokenizer.json"))
    (FOLDER / "tokenizer/tokenizer_config.json").write_text('{"eos_token": "nine"}')
    constants = ["--constant=get_max_seq_len=16", "--constant=get_eos_ids=9"]
    compile_("chat", *constants, "--tokenizer", "tokenizer")
    constants += ["--constant=get_sample_rate=8000", "--constant=get_decoder_start_ids=0"]
    compile_("speech", *constants, "--method", "encode=encode.pt2", source="chat")


if __name__ == "__main__":
    torch.manual_seed(0)
    with torch.no_grad():
        (FOLDER / "expected.json").write_text(json.dumps(classifier()))
        colors()
        large()
        dtypes()
        shifts()
        shapes()
        state()
        language()
