"""What the tools find. Each `report` has the keys of the command's --json."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from taper import _native
from taper._errors import printable
from taper._files import PathLike


@dataclass(frozen=True, repr=False)
class Profile:
    """Where the time of a call goes. It prints as a table."""

    text: str
    report: dict[str, Any]
    etdump: bytes

    def __repr__(self) -> str:
        return printable(self.text)


@dataclass(frozen=True, repr=False)
class Check:
    """True if the program is right. It prints the trials, and the first wrong node."""

    text: str
    report: dict[str, Any]

    def __bool__(self) -> bool:
        return bool(self.report["right"])

    def __repr__(self) -> str:
        return printable(self.text)


@dataclass(frozen=True, repr=False)
class Inspection:
    """A program's graph, memory and times. A notebook shows it inline."""

    html: str
    report: dict[str, Any]
    _sources: Sequence[str] = ()

    def save(self, path: PathLike) -> None:
        """Writes a page that needs no other file."""
        _native.save_text(path, self.html, self._sources)

    def _repr_html_(self) -> str:
        # The sandbox keeps the page, which holds a file's text, away from the notebook.
        return (
            '<iframe title="taper" sandbox="allow-scripts" width="100%" height="720" '
            f'style="border: 0" srcdoc="{html.escape(self.html)}"></iframe>'
        )

    def __repr__(self) -> str:
        name = printable(self.report["file"]["name"])
        return f"<taper.Inspection of {name}; save() writes its page>"
