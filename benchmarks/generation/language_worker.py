"""Drives one language model through its engine's Python API, and prints the result.

It imports only NumPy and that engine, since its start and its memory are measured.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Tokens = NDArray[np.int64]
# Feeds tokens from a position on, and returns the last one's logits. Position 0 starts anew.
Scorer = Callable[[Tokens, int], NDArray[Any]]


class OnnxRuntime:
    def __init__(self, options: argparse.Namespace) -> None:
        import onnxruntime_genai

        self.api, self.context = onnxruntime_genai, options.context
        config = self.api.Config(str(options.model))
        session = {"session_options": {"intra_op_num_threads": options.threads}}
        config.overlay(json.dumps({"model": {"decoder": session}}))
        self.model = self.api.Model(config)
        self.tokenizer = self.api.Tokenizer(self.model)

    def start(self, **search: object) -> Any:
        parameters = self.api.GeneratorParams(self.model)
        parameters.set_search_options(do_sample=False, max_length=self.context, **search)
        return self.api.Generator(self.model, parameters)

    def generate(self, prompt: str, count: int, on_token: Callable[[int], None]) -> None:
        generator = self.start(min_length=self.context)
        generator.append_tokens(self.tokenizer.encode(prompt))
        for _ in range(count):
            generator.generate_next_token()
            on_token(int(generator.get_next_tokens()[0]))

    def count_tokens(self, prompt: str) -> int:
        return len(self.tokenizer.encode(prompt))


class OpenVino:
    def __init__(self, options: argparse.Namespace) -> None:
        import openvino_genai

        self.api = openvino_genai
        self.pipeline = self.api.LLMPipeline(
            options.model,
            "CPU",
            INFERENCE_NUM_THREADS=options.threads,
            ATTENTION_BACKEND=options.attention,
            CACHE_DIR=str(options.model / "cache") if options.cache else "",
        )

    def generate(self, prompt: str, count: int, on_token: Callable[[int], None]) -> None:
        running = self.api.StreamingStatus.RUNNING

        class Streamer(self.api.StreamerBase):  # type: ignore[misc, name-defined]
            def write(self, tokens: list[int]) -> Any:
                for token in tokens:
                    on_token(token)
                return running

            def end(self) -> None:
                pass

        settings = {"do_sample": False, "ignore_eos": True, "apply_chat_template": False}
        self.pipeline.generate(prompt, streamer=Streamer(), max_new_tokens=count, **settings)

    def count_tokens(self, prompt: str) -> int:
        return int(self.pipeline.get_tokenizer().encode(prompt).input_ids.size)


def taper_scorer(options: argparse.Namespace) -> Scorer:
    import taper

    model = taper.load(options.model, threads=options.threads)
    longest, positions = (info.shape[-1] or options.context for info in model.forward.inputs)

    def score(tokens: Tokens, position: int) -> NDArray[Any]:
        if position == 0:
            model.reset()
        for start in range(0, len(tokens), longest):
            chunk = tokens[start : start + longest]
            places = position + start + np.arange(len(chunk) if positions > 1 else 1)
            [logits] = model.forward.run(chunk[None], places)
        return np.asarray(logits)

    return score


def onnxruntime_scorer(options: argparse.Namespace) -> Scorer:
    generator = OnnxRuntime(options).start()

    def score(tokens: Tokens, position: int) -> NDArray[Any]:
        if position == 0:
            generator.rewind_to(0)
        generator.append_tokens(tokens.astype(np.int32))
        return np.asarray(generator.get_logits())

    return score


def openvino_scorer(options: argparse.Namespace) -> Scorer:
    """GenAI shows no logits, so this calls the runtime beneath it."""
    import openvino

    settings = {"INFERENCE_NUM_THREADS": options.threads}
    model = openvino.compile_model(options.model / "openvino_model.xml", "CPU", settings)
    request = model.create_infer_request()

    def score(tokens: Tokens, position: int) -> NDArray[Any]:
        if position == 0:
            request.reset_state()
        inputs = {
            "input_ids": tokens[None],
            "position_ids": position + np.arange(len(tokens))[None],
            "attention_mask": np.ones((1, position + len(tokens)), np.int64),
            "beam_idx": np.zeros(1, np.int32),
        }
        return np.asarray(request.infer(inputs)["logits"])

    return score


GENERATORS: dict[str, Callable[[argparse.Namespace], OnnxRuntime | OpenVino]] = {
    "onnxruntime": OnnxRuntime,
    "openvino": OpenVino,
}
SCORERS = {"taper": taper_scorer, "onnxruntime": onnxruntime_scorer, "openvino": openvino_scorer}


def divergence(score: Scorer, reference: Path) -> float:
    """The mean KL divergence. What has no prediction is a prompt, and the rest is decoded."""
    windows = np.load(reference / "tokens.npy")
    predictions = np.load(reference / "log_probabilities.npy", mmap_mode="r")
    terms = []
    for tokens, rows in zip(windows, predictions, strict=True):
        prompt = len(tokens) - len(rows)
        score(tokens[:prompt], 0)
        for position, wanted in enumerate(rows, prompt):
            logits = score(tokens[position : position + 1], position).ravel().astype(np.float64)
            logits -= logits.max()
            got = logits - np.log(np.exp(logits).sum())
            terms.append(np.sum(np.exp(wanted) * (wanted - got)))
    return float(np.mean(terms))


def time_prompt(engine: OnnxRuntime | OpenVino, prompt: str, count: int) -> dict[str, float]:
    """With the keys of `taper generate --json`."""
    moments = [time.perf_counter()]
    engine.generate(prompt, count, lambda _: moments.append(time.perf_counter()))
    return {
        "prompt_tokens": engine.count_tokens(prompt),
        "tokens": len(moments) - 1,
        "prefill_ms": 1e3 * (moments[1] - moments[0]),
        "decode_ms": 1e3 * (moments[-1] - moments[1]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["divergence", "generate", "time"])
    parser.add_argument("engine", choices=SCORERS)
    parser.add_argument("model", type=Path)
    parser.add_argument("inputs", type=Path, nargs="+", help="the reference, or prompts")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--context", type=int, required=True)
    parser.add_argument("--max-tokens", type=int, default=1)
    parser.add_argument("--attention", help="OpenVINO's backend for it")
    parser.add_argument("--cache", action="store_true", help="OpenVINO keeps what it compiles")
    options = parser.parse_args()
    if options.task == "divergence":
        print(divergence(SCORERS[options.engine](options), options.inputs[0]))
        return
    engine = GENERATORS[options.engine](options)
    prompts = [file.read_text() for file in options.inputs]
    if options.task == "generate":
        engine.generate(prompts[0], options.max_tokens, lambda token: print(token, flush=True))
        return
    # A number in front of each prompt keeps a prefix cache from serving it. The first warms up.
    reports = [
        time_prompt(engine, f"{k}{prompt}", options.max_tokens)
        for k, prompt in enumerate([prompts[0], *prompts])
    ]
    print(json.dumps(reports[1:]))


if __name__ == "__main__":
    main()
