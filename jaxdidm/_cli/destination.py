"""An output file that is checked before the work and replaced in one step after it."""

import contextlib
import os
import secrets
import shutil
import stat
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import BinaryIO


class Destination:
    def __init__(self, given: str, suffixes: Collection[str]) -> None:
        self.given, self.suffix = given, Path(given).suffix.lower()
        if self.suffix not in suffixes:
            raise ValueError(f"cannot write {given}: the name must end in {', '.join(suffixes)}")
        # Through a link, so that the link stays one.
        self._path = Path(os.path.realpath(os.path.expanduser(given)))
        with self._scratch() as scratch:
            with contextlib.suppress(FileNotFoundError):
                if not stat.S_ISREG(self._path.stat().st_mode):
                    raise ValueError(f"cannot write {given}: it is not a regular file")
                # Renaming would override the file's write protection.
                os.close(os.open(self._path, os.O_WRONLY))
            scratch.touch(exist_ok=False)

    @contextlib.contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """A stream whose bytes take the file's place only if the block ends without an error."""
        with self._scratch() as scratch:
            with scratch.open("xb") as stream:
                with contextlib.suppress(FileNotFoundError):
                    shutil.copymode(self._path, scratch)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            scratch.replace(self._path)

    @contextlib.contextmanager
    def _scratch(self) -> Iterator[Path]:
        scratch = self._path.with_name(f".jaxdidm-{secrets.token_hex(8)}.tmp")
        try:
            yield scratch
        except OSError as error:
            raise ValueError(f"cannot write {self.given}: {error.strerror or error}") from None
        finally:
            with contextlib.suppress(OSError):
                scratch.unlink()
