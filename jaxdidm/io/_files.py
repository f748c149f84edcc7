"""The files behind a path: plain, compressed, in a folder or in an archive."""

import bz2
import contextlib
import dataclasses
import functools
import gzip
import io
import lzma
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, Any

from jaxdidm._memory import require_host

# Parsed text takes at least this many times its size on disk.
_GROWTH = 8
_CHUNK = 2**24
# Deep enough for PyTorch Geometric's ROOT/NAME/raw, without searching a whole disk.
_FOLDER_PATTERNS = ("*", "*/*", "*/*/*")
_COMPRESSIONS: dict[str, Any] = {".gz": gzip, ".tgz": gzip, ".bz2": bz2, ".xz": lzma}
# zipfile raises RuntimeError for a password or an unknown compression method.
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError)
ARCHIVES = (".zip", ".tar", ".tgz")


@dataclasses.dataclass(frozen=True)
class File:
    place: str
    stored_as: PurePath
    size: int
    open: Callable[[], IO[bytes]]

    @classmethod
    def on_disk(cls, path: Path) -> "File":
        return cls(str(path), path, path.stat().st_size, lambda: path.open("rb"))

    @property
    def path(self) -> PurePath:
        """Without the ending of its compression."""
        compressed = self.stored_as.suffix.lower() in _COMPRESSIONS.keys() - ARCHIVES
        return self.stored_as.with_suffix("") if compressed else self.stored_as

    @property
    def ending(self) -> str:
        return self.path.suffix.lower()

    def data(self) -> bytes:
        require_room(self.size, self.place)
        compression, data = _COMPRESSIONS.get(self.stored_as.suffix.lower()), io.BytesIO()
        with _unpacking(self.place), self.open() as stored:
            stream = compression.open(stored) if compression else stored
            while data.write(stream.read(_CHUNK)):
                require_room(data.tell(), self.place)
        return data.getvalue()

    def text(self, errors: str = "strict") -> str:
        """UTF-8 without its byte-order mark, and with every line end as a newline."""
        try:
            return io.TextIOWrapper(io.BytesIO(self.data()), "utf-8-sig", errors).read()
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise ValueError(
                f"{self.place}, line {line}: not UTF-8 text; save the file as UTF-8"
            ) from None


def require_room(size: int, place: str) -> None:
    require_host(_GROWTH * size, f"reading {place}")


def in_folder(folder: Path) -> Iterator[list[File]]:
    """The files of one level after another."""
    os.scandir(folder).close()  # glob would hide that the folder is not readable
    for pattern in _FOLDER_PATTERNS:
        shown = (path for path in folder.glob(pattern) if _is_shown(path.relative_to(folder)))
        yield [File.on_disk(path) for path in shown if path.is_file()]


def in_archive(archive: File) -> list[File]:
    data = io.BytesIO(archive.data())
    members: Iterable[tuple[str, int, Any]]
    with _unpacking(archive.place, "zip file" if archive.ending == ".zip" else "tar file"):
        if archive.ending == ".zip":
            zipped = zipfile.ZipFile(data)
            listed = (x for x in zipped.infolist() if not x.is_dir())
            members = [(x.filename, x.file_size, functools.partial(zipped.open, x)) for x in listed]
        else:
            tar = tarfile.TarFile(fileobj=data)
            plain = filter(tarfile.TarInfo.isfile, tar)
            members = [(x.name, x.size, functools.partial(tar.extractfile, x)) for x in plain]
    named: Any = ((PurePosixPath(name.replace("\\", "/")), *rest) for name, *rest in members)
    return [
        File(f"{archive.place}/{name}", name, *rest) for name, *rest in named if _is_shown(name)
    ]


def _is_shown(path: PurePath) -> bool:
    return not any(part.startswith((".", "__MACOSX")) for part in path.parts)


@contextlib.contextmanager
def _unpacking(place: str, kind: str = "compressed or zip file") -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, OSError) as error:
        if getattr(error, "errno", None):  # the disk's own fault, where bz2 and gzip give no number
            raise
        raise ValueError(f"{place} is not a readable {kind}: {error}") from None
