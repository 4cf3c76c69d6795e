"""One exception for each kind of `taper::Error`."""

from taper import _native


def printable(text: str) -> str:
    """The text with control characters escaped, so that a model cannot steer a terminal."""
    return _native.escape_controls(text.encode(errors="backslashreplace"))


class Error(Exception):
    """Its text is what the command would print after "error: "."""

    def __init__(self, text: str, location: str = "", help: str = "") -> None:
        super().__init__(printable(text))
        self.location = location
        """The line of the model that is at fault, or ""."""
        self.help = help
        """What to do about it, or ""."""


class InvalidFileError(Error):
    """A file is damaged, or is not what it should be."""


class UnsupportedError(Error):
    """A model is valid, but needs what taper lacks, or passes a limit."""


class InvalidArgumentError(Error, ValueError):
    """An input or an option is wrong."""


class FileError(Error, OSError):
    """The system could not read or write a file."""


class DeviceError(Error):
    """A device is absent or failed."""


class CancelledError(Error):
    """`Model.cancel` stopped the call."""
