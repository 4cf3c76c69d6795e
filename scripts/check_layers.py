"""Fails if a source file includes from a folder that src/CMakeLists.txt does not put below it, or
if the runtime includes a header of the operating system outside base/os."""

import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

SOURCES = Path(__file__).parent.parent / "src"
# The top layers of the runtime.
RUNTIME = ("c_api", "generate")
# A port to another system adds a folder beside these.
PORTS = ("base/os/linux/", "base/os/wasm/", "base/os/windows/")
# These parts are optional, so a port may leave them out.
EXEMPT = (*PORTS, "base/os/cpuid.h", "openvino/api/", "engines/vulkan/driver/")
# C++'s own headers have no extension. Any other that is not listed here is the system's.
PORTABLE = re.compile(
    r"\w+|(fmt|hwy|flatbuffers|vulkan)/.*|(xxhash|\w*intrin|arm_\w+|wasm_\w+)\.h|pugixml.hpp"
)


def allowed_folders() -> dict[str, set[str]]:
    """For each layer, itself and all that it uses, directly or not."""
    allowed: dict[str, set[str]] = {}
    text = (SOURCES / "CMakeLists.txt").read_text()
    for layer, rest in re.findall(r"taper_layer\((\S+)([^)]*)\)", text):
        uses = re.split("EXCEPT|LINKS", rest)[0].partition("USES")[2].split()
        allowed[layer] = {layer}.union(*(allowed[used] for used in uses))
    return allowed


def layer_of(path: str, layers: Iterable[str]) -> str | None:
    """The innermost layer that holds a path below src/."""
    return max((layer for layer in layers if path.startswith(f"{layer}/")), key=len, default=None)


def faults_of(name: str, text: str, allowed: dict[str, set[str]]) -> Iterator[str]:
    if (layer := layer_of(name, allowed)) is None:
        return
    for header in re.findall(r'#include "([^"]+)"', text):
        if layer_of(header, allowed) not in {None, *allowed[layer]}:
            yield f"{layer} may not use {header}"
        elif any(header.startswith(port) and not name.startswith(port) for port in PORTS):
            yield f"{header} is private to its folder"
    if any(layer in allowed[top] for top in RUNTIME) and not name.startswith(EXEMPT):
        for header in re.findall(r"#include <([^>]+)>", text):
            if not PORTABLE.fullmatch(header):
                yield f"the runtime reaches the system through base/os, not <{header}>"


def main() -> int:
    allowed = allowed_folders()
    faults = []
    for path in sorted(SOURCES.rglob("*.[ch]*")):
        name = path.relative_to(SOURCES).as_posix()
        faults += [f"src/{name}: {fault}" for fault in faults_of(name, path.read_text(), allowed)]
    print(*faults, sep="\n", end="\n" if faults else "")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
