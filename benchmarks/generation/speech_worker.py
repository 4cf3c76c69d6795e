"""Transcribes clips greedily with one engine, and prints the texts and the seconds as JSON."""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]
Transcriber = Callable[[Samples], str]


def load_taper(options: argparse.Namespace) -> Transcriber:
    import taper

    model = taper.load(options.model, threads=options.threads)
    return lambda samples: "".join(model.generate(samples, temperature=0))


def load_ctranslate2(options: argparse.Namespace) -> Transcriber:
    import ctranslate2
    import torch
    import transformers

    # PyTorch makes the spectrogram. Its idle workers would spin on CTranslate2's cores.
    torch.set_num_threads(1)
    processor = transformers.WhisperProcessor.from_pretrained(options.source)
    model = ctranslate2.models.Whisper(str(options.model), intra_threads=options.threads)
    prompt = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]

    def transcribe(samples: Samples) -> str:
        features = processor(samples, sampling_rate=16_000, return_tensors="np").input_features
        view = ctranslate2.StorageView.from_array(np.ascontiguousarray(features))
        [result] = model.generate(view, [prompt], beam_size=1)
        return str(processor.decode(result.sequences_ids[0], skip_special_tokens=True))

    return transcribe


def load_whisper_cpp(options: argparse.Namespace) -> Transcriber:
    from pywhispercpp.model import Model

    model = Model(
        str(options.model),
        context_params={"use_gpu": False, "flash_attn": options.flash_attention},
        n_threads=options.threads,
        language="en",
        no_timestamps=True,
        temperature_inc=0,  # It would decode again where it doubts the result.
        greedy={"best_of": 1},
        print_progress=False,
    )
    return lambda samples: " ".join(segment.text for segment in model.transcribe(samples))


LOADERS = {"taper": load_taper, "ctranslate2": load_ctranslate2, "whisper.cpp": load_whisper_cpp}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=LOADERS)
    parser.add_argument("model", type=Path)
    parser.add_argument("clips", type=Path, help="an .npz of samples at 16 kHz")
    parser.add_argument("--source", type=Path, required=True, help="the checkpoint")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--flash-attention", action="store_true", help="for whisper.cpp")
    options = parser.parse_args()
    transcribe = LOADERS[options.engine](options)
    clips = list(np.load(options.clips).values())
    transcribe(clips[0][::-1].copy())  # Warms up, on a sound that no cache will meet again.
    start = time.perf_counter()
    texts = list(map(transcribe, clips))
    print(json.dumps({"texts": texts, "seconds": time.perf_counter() - start}))


if __name__ == "__main__":
    main()
