"""Speech with transcripts: the telephone prompts of Debian's asterisk-core-sounds-en."""

import gzip
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

SOUNDS = Path("/usr/share/asterisk/sounds/en_US_f_Allison")
TRANSCRIPTS = Path("/usr/share/doc/asterisk-core-sounds-en/core-sounds-en.txt.gz")
RATE = 16_000
SHORTEST, LONGEST, WINDOW, PAUSE = (int(seconds * RATE) for seconds in (2, 6, 30, 0.3))


@dataclass
class Clip:
    samples: NDArray[np.float32]
    text: str


def sentences() -> Iterator[Clip]:
    """Those of a few seconds, in a fixed random order. Brackets describe tones and symbols."""
    transcripts = gzip.decompress(TRANSCRIPTS.read_bytes()).decode()
    prompts = re.findall(r"(?m)^([\w/-]+): ([^\n(\[]+)$", transcripts)
    random.Random(0).shuffle(prompts)
    for name, text in prompts:
        if (file := SOUNDS / f"{name}.wav").exists():
            samples = soxr.resample(*soundfile.read(file, dtype="float32"), RATE)
            if SHORTEST <= len(samples) <= LONGEST:
                yield Clip(samples, text)


def joined(clips: Iterator[Clip]) -> Iterator[Clip]:
    """Each has as many as fit in Whisper's window."""
    whole = next(clips)
    for clip in clips:
        samples = np.concatenate([whole.samples, np.zeros(PAUSE, np.float32), clip.samples])
        if len(samples) <= WINDOW:
            whole = Clip(samples, f"{whole.text} {clip.text}")
        else:
            yield whole
            whole = clip


def choose_clips(short: int, long: int) -> list[Clip]:
    """No sentence is in two of them."""
    remaining = sentences()
    return [*islice(remaining, short), *islice(joined(remaining), long)]
