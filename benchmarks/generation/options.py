"""The flags that both benchmarks take."""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path


def make_parser(
    description: str | None, model: str, engines: Iterable[str]
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("model", nargs="?", default=model, help="its name on the Hugging Face Hub")
    parser.add_argument("--engines", nargs="+", choices=list(engines), help="default: all")
    parser.add_argument("--formats", nargs="+", help="as the table names them; default: all")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="each times every engine once")
    parser.add_argument("--artifacts", type=Path, default=Path("bench-artifacts"))
    parser.add_argument(
        "--peers-python",
        type=Path,
        default=Path(sys.prefix, "generation", "bin", "python"),
        help="one that has requirements/generation.txt",
    )
    return parser


def chosen(names: Iterable[str], wanted: list[str] | None) -> list[str]:
    return [name for name in names if wanted is None or name in wanted]
