"""Writing files so that a failure loses nothing, and says what could not be written."""

import collections
import contextlib
import errno
import io
import os
import secrets
import shutil
import signal
import stat
import threading
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import BinaryIO

from jaxdidm._memory import format_size

_FAILURE = "cannot write"


@contextlib.contextmanager
def writing(what: str, advice: str = "") -> Iterator[None]:
    """Name `what` in any `OSError`, in place of the scratch file that the system would name."""
    try:
        yield
    except OSError as error:
        reason = error.strerror or str(error)
        if reason.startswith(_FAILURE):
            raise
        raise OSError(error.errno, f"{_FAILURE} {what}: {reason}{advice}") from None


@contextlib.contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """An unused name in the same folder, from which a rename is atomic."""
    scratch = path.with_name(f".jaxdidm-{secrets.token_hex(8)}.tmp")
    with unwinding_on_termination():
        try:
            yield scratch
        finally:
            with contextlib.suppress(OSError):
                shutil.rmtree(scratch) if scratch.is_dir() else scratch.unlink()


class Terminated(KeyboardInterrupt):
    """SIGTERM, raised as Ctrl-C is."""


@contextlib.contextmanager
def unwinding_on_termination() -> Iterator[None]:
    """Let SIGTERM clean up before it ends the process. A caller's own handler is left alone."""

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one would cut the cleaning short
        raise Terminated

    on_main = threading.current_thread() is threading.main_thread()
    if not on_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    except Terminated:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
        raise
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


class _HiddenDescriptor(io.FileIO):
    """Given a descriptor, NumPy writes through C's buffers, and misses a failure to flush them."""

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


@contextlib.contextmanager
def new_file(path: Path) -> Iterator[BinaryIO]:
    """A stream that reports every failed write, and is on the disk when the block ends."""
    with io.BufferedWriter(raw := _HiddenDescriptor(path, "x")) as stream:
        yield stream
        stream.flush()
        os.fsync(io.FileIO.fileno(raw))


def require_space(needs: dict[Path, int]) -> None:
    """Refuse to start unless each folder's disk has room for all the bytes that will go there."""
    by_disk: collections.Counter[int] = collections.Counter()
    for folder, size in needs.items():
        by_disk[folder.stat().st_dev] += size
    for folder in needs:
        needed, free = by_disk[folder.stat().st_dev], shutil.disk_usage(folder).free
        if needed > free:
            raise OSError(
                errno.ENOSPC,
                f"{_FAILURE} to {folder}: the job needs {format_size(needed)} of disk space, "
                f"and {format_size(free)} is free",
            )


class Destination:
    """An output file that is checked before the work and replaced in one step after it."""

    def __init__(self, given: str | os.PathLike[str], suffixes: Collection[str]) -> None:
        self.given, self.suffix = os.fspath(given), Path(given).suffix.lower()
        if self.suffix not in suffixes:
            raise ValueError(f"{_FAILURE} {given}: the name must end in {', '.join(suffixes)}")
        # Through a link, so that the link stays one.
        self.path = Path(os.path.realpath(os.path.expanduser(given)))
        with writing(self.given), scratch_beside(self.path) as scratch:
            with contextlib.suppress(FileNotFoundError):
                if not stat.S_ISREG(self.path.stat().st_mode):
                    raise ValueError(f"{_FAILURE} {given}: it is not a regular file")
                # Renaming would override the file's write protection.
                os.close(os.open(self.path, os.O_WRONLY))
            scratch.touch(exist_ok=False)

    @contextlib.contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """A stream whose bytes take the file's place only if the block ends without an error."""
        with writing(self.given), scratch_beside(self.path) as scratch:
            with new_file(scratch) as stream:
                with contextlib.suppress(FileNotFoundError):
                    shutil.copymode(self.path, scratch)
                yield stream
            scratch.replace(self.path)
