"""Transcribes a sound file of any rate, channels and length with Whisper.

pip install soundfile soxr
python transcribe.py speech.wav
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr
import taper
from numpy.typing import NDArray

Samples = NDArray[np.float32]


def read_mono(path: Path, rate: int) -> Samples:
    with path.open("rb") as file:
        samples, own_rate = soundfile.read(file, dtype="float32", always_2d=True)
    return np.asarray(soxr.resample(samples.mean(axis=1), own_rate, rate))


def pieces(samples: Samples, longest: int) -> Iterator[Samples]:
    """Cuts at the quietest moment in the last third of what fits, so that words stay whole."""
    frame = longest // 150
    while len(samples) > longest:
        loudness = np.square(samples[: 150 * frame]).reshape(150, frame).sum(axis=1)
        cut = (100 + int(loudness[100:].argmin())) * frame + frame // 2
        yield samples[:cut]
        samples = samples[cut:]
    yield samples


def main() -> None:
    parser = argparse.ArgumentParser(description="Transcribes a sound file with Whisper.")
    parser.add_argument("sound", type=Path)
    parser.add_argument(
        "--model",
        default="openai/whisper-tiny",
        help="a .pte from taper.from_pretrained, or a name to compile first (default: %(default)s)",
    )
    args = parser.parse_args()
    try:
        is_program = args.model.endswith(".pte")
        model = taper.load(
            args.model if is_program else taper.from_pretrained(args.model, quantize="int8")
        )
        if "get_sample_rate" not in model.methods:
            sys.exit(f"error: {args.model} is not a speech model")
        samples = read_mono(args.sound, model.get_sample_rate())
        for piece in pieces(samples, model.encode.inputs[0].shape[0] or len(samples)):
            if piece.any():  # Whisper makes up words for silence.
                print("".join(model.generate(piece, temperature=0)).strip(), flush=True)
    except soundfile.LibsndfileError as error:
        sys.exit(f"error: {args.sound}: {error.error_string}")
    except (taper.Error, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
