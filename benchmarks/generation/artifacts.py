"""Keeps what is slow to make, so that a second run only times."""

import hashlib
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import huggingface_hub


def cached(path: Path, make: Callable[[Path], object]) -> Path:
    """Has `make` write the file or folder, unless it exists. An interrupted one is not kept."""
    if not path.exists():
        print(f"making {path}", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"partial-{path.name}")
        shutil.rmtree(partial, ignore_errors=True)
        make(partial)
        partial.rename(path)
    return path


def folder_for_taper(parent: Path) -> Path:
    """Named for the installed build. What other builds made is deleted."""
    import taper

    digest = hashlib.sha256()
    for file in sorted(Path(taper.__file__).parent.rglob("*")):
        if file.suffix in {".py", ".so"}:
            digest.update(file.read_bytes())
    folder = parent / f"taper-{digest.hexdigest()[:8]}"
    for other in set(parent.glob("taper-*")) - {folder}:
        shutil.rmtree(other)
    return folder


def checkpoint(name: str) -> Path:
    """The folder of a model on the Hugging Face Hub."""
    patterns = ["*.json", "*.jinja", "*.safetensors", "*.txt", "tokenizer.model"]
    return Path(huggingface_hub.snapshot_download(name, allow_patterns=patterns))


def size_of(model: Path) -> int:
    """The bytes of a file, or of the graph and weights in a folder."""
    files = [model] if model.is_file() else [*model.glob("model.*"), *model.glob("*_model.*")]
    return sum(file.stat().st_size for file in files)
