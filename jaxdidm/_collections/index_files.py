"""An index on disk: a manifest, and the folder of arrays that it names.

A save writes a new folder of arrays and then replaces the manifest, which is the one step.
"""

import contextlib
import dataclasses
import errno
import functools
import json
import os
import re
import secrets
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxdidm._cascade import feature_cost
from jaxdidm._cascade.on_colours import ExactColours
from jaxdidm._collections.files import Destination, new_file, unwinding_on_termination, writing
from jaxdidm._collections.origin import Origin
from jaxdidm._colours.colouring import Arrivals, Colouring, colour, pack
from jaxdidm._colours.histograms import Histograms
from jaxdidm._graph.codes import Codes
from jaxdidm._graph.graph import Graph
from jaxdidm._metrics import saved
from jaxdidm._metrics.base import Metric
from jaxdidm._solvers.problem import Ragged
from jaxdidm._threads import Workers

FORMAT_VERSION = 1
MANIFEST = "index.json"

_LOCK, _ARRAYS = "lock", re.compile(r"arrays-[0-9a-f]{16}")
_OWN_FILES = re.compile(rf"{MANIFEST}|{_LOCK}|{_ARRAYS.pattern}|\..*")
_LOCK_SECONDS = 60
_PROBES = 64
_CHUNK = 2**20


@dataclasses.dataclass(frozen=True)
class Contents:
    metric: Metric
    graphs: Histograms | None = None
    origin: Origin | None = None
    stored_names: list[str] | np.ndarray = dataclasses.field(default_factory=list)  # or their JSON

    @functools.cached_property
    def names(self) -> list[str]:
        stored = self.stored_names
        return stored if isinstance(stored, list) else json.loads(stored.tobytes())


class Stamp(NamedTuple):
    """Where an index was last loaded or saved, and the name that its arrays had there."""

    folder: Path
    arrays: str


def is_index(path: str | os.PathLike[str]) -> bool:
    """Whether a folder holds an index, or the remains of one."""
    folder = Path(os.path.expanduser(path))
    return any(_ARRAYS.fullmatch(own.name) for own in folder.glob("arrays-*")) or (
        (folder / MANIFEST).is_file() and (folder / _LOCK).is_file()
    )


@contextlib.contextmanager
def claimed(given: str | os.PathLike[str]) -> Iterator[None]:
    """Check the folder before long work, and leave no empty one if that fails."""
    is_new = not os.path.exists(os.path.expanduser(given))
    folder = _writable(given)
    try:
        yield
    finally:
        if is_new and not os.listdir(folder):
            folder.rmdir()


def _writable(given: str | os.PathLike[str]) -> Path:
    """The folder, made if need be. One that holds other files is refused."""
    folder = Path(os.path.realpath(os.path.expanduser(given)))
    with writing(f"the index {given}"):
        folder.mkdir(parents=True, exist_ok=True)
        names = os.listdir(folder)
        foreign = [name for name in names if name == MANIFEST or not _OWN_FILES.fullmatch(name)]
        if foreign and not is_index(folder):
            raise ValueError(
                f"cannot write the index {given}: the folder holds other files, such as "
                f"{min(foreign)}; give a new or empty one"
            )
        Destination(folder / MANIFEST, [".json"])
    return folder


def save(contents: Contents, given: str | os.PathLike[str], stamp: Stamp | None) -> Stamp:
    folder, name = _writable(given), f"arrays-{secrets.token_hex(8)}"
    manifest, arrays = _flattened(contents)
    with writing(f"the index {given}"), unwinding_on_termination(), _locked(folder):
        if stamp and stamp.folder == folder and _current(folder) not in (None, stamp.arrays):
            raise ValueError(
                f"cannot write the index {given}: another writer has changed it since it was "
                "loaded, and that work would be lost; load it again"
            )
        try:
            (folder / name).mkdir()
            for key, array in arrays.items():
                with new_file(folder / name / f"{key}.npy") as stream:
                    np.save(stream, array, allow_pickle=False)
            manifest["arrays"] = name
            manifest["checksums"] = {key: _checksum(folder / name / f"{key}.npy") for key in arrays}
            with Destination(folder / MANIFEST, [".json"]).open() as stream:
                stream.write(json.dumps(manifest | {"seal": _seal(manifest)}, indent=1).encode())
        finally:
            done = _current(folder) == name
            for own in filter(_ARRAYS.fullmatch, os.listdir(folder)):
                if (own == name) != done:
                    shutil.rmtree(folder / own, ignore_errors=True)
            for scratch in folder.glob(".jaxdidm-*.tmp"):  # of a writer that was killed
                scratch.unlink(missing_ok=True)
    return Stamp(folder, name)


def load(given: str | os.PathLike[str], metric: Metric | None) -> tuple[Contents, Stamp]:
    folder = Path(os.path.realpath(os.path.expanduser(given)))
    while True:
        manifest = _manifest(folder, given)
        try:
            arrays = dict(_checked_arrays(folder, manifest, given))
            break
        except FileNotFoundError as error:
            if _current(folder) == manifest["arrays"]:  # else a writer has just replaced them
                raise _damaged(given, f"{Path(error.filename).name} is missing") from None
    graphs = _histograms(manifest, arrays) if "entries" in arrays else None
    origin = manifest["origin"] and Origin(**manifest["origin"])
    metric = _same_metric(manifest["metric"], metric, graphs, arrays.get("probe"), given)
    return Contents(metric, graphs, origin, arrays["names"]), Stamp(folder, manifest["arrays"])


def _flattened(contents: Contents) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    graphs, record = contents.graphs, saved.as_record(contents.metric)
    manifest: dict[str, Any] = {"format_version": FORMAT_VERSION, "metric": record}
    manifest["origin"] = contents.origin and dataclasses.asdict(contents.origin)
    arrays = {"names": np.frombuffer(json.dumps(contents.names).encode(), np.uint8)}
    if graphs is None:
        return manifest, arrays
    terms, features = graphs.terms, graphs.terms.features
    manifest |= {
        "has_blank": terms.has_blank,
        "one_hot_width": features.width if isinstance(features, Codes) else None,
        "has_edges": [own.real for own in terms.arrivals],
    }
    arrays |= {"offsets": graphs.offsets, "entries": graphs.entries}
    arrays["features"] = features.ones if isinstance(features, Codes) else features
    families: dict[str, Any] = {"terms": terms.graphs}
    families |= {f"neighbourhoods{at}": own for at, own in enumerate(terms.neighbourhoods)}
    for name, family in families.items():
        arrays |= {f"{name}_{part}": array for part, array in family._asdict().items()}
    arrays |= {f"parents{at}": own for at, own in enumerate(terms.parents)}
    for at, own in enumerate(terms.arrivals):
        arrays |= {f"arrivals{at}_colours": own.colours, f"arrivals{at}_features": own.features}
    if saved.needs_code(record):
        arrays["probe"] = _probe(contents.metric, terms)
    return manifest, arrays


def _histograms(manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> Histograms:
    def family(name: str) -> Ragged:
        return Ragged(*(arrays[f"{name}_{part}"] for part in Ragged._fields))

    levels = range(sum(name.startswith("parents") for name in arrays))
    width = manifest["one_hot_width"]
    terms = Colouring(
        features=arrays["features"] if width is None else Codes(arrays["features"], width),
        parents=[arrays[f"parents{at}"] for at in levels],
        neighbourhoods=[family(f"neighbourhoods{at}") for at in levels],
        nodes=family("terms"),
        graphs=family("terms"),
        has_blank=manifest["has_blank"],
        arrivals=[
            Arrivals(arrays[f"arrivals{at}_colours"], arrays[f"arrivals{at}_features"], real)
            for at, real in enumerate(manifest["has_edges"])
        ],
    )
    return Histograms(terms, arrays["offsets"], arrays["entries"])


def _same_metric(
    record: Any, metric: Metric | None, graphs: Histograms | None, probe: Any, given: Any
) -> Metric:
    if metric is None and saved.needs_code(record):
        raise ValueError(
            f"the metric of the index {given} holds Python code, which is not saved; "
            "pass it again, as Index.load(folder, metric=...)"
        )
    if metric is None:
        return saved.from_record(record)
    own = saved.as_record(metric)
    for key in ("name", *record, *own):
        if record.get(key) != own.get(key):
            raise ValueError(
                f"the index {given} was made with another metric: its {key} is "
                f"{record.get(key)}, not {own.get(key)}"
            )
    if graphs and probe is not None:
        with contextlib.suppress(TypeError, ValueError):  # a cost that cannot take these features
            # A cost may round in float32, and another machine's last bits must not count.
            if np.allclose(_probe(metric, graphs.terms), probe, 1e-6, 1e-9 * probe.max()):
                return metric
        raise ValueError(f"the index {given} was made with another metric: its values differ")
    return metric


def _probe(metric: Metric, terms: Colouring) -> np.ndarray:
    """Code has no stable name, so it is known by its values on the index's own features."""
    count, graphs = len(terms.features), []
    features = np.asarray(
        terms.features[np.linspace(0, count - 1, min(count, _PROBES)).astype(int)]
    )
    for size in (3, 4, 7):  # paths with unequal weights, so that every factor on a mass shows
        steps = np.arange(1.0, size)
        graphs.append(
            Graph.from_edges(
                np.column_stack([steps - 1, steps]).astype(int),
                features[(size + np.arange(size)) % len(features)],
                edge_weights=steps,
                edge_features=steps[:, None],
            )
        )
    paths = colour(pack(graphs, metric, "the probe"), metric)
    distances = ExactColours(metric, paths, paths, Workers(1)).distances()
    return np.append(feature_cost.on_host(metric.rule().cost, features, features), distances)


def _manifest(folder: Path, given: Any) -> dict[str, Any]:
    if not folder.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(given))
    if not (folder / MANIFEST).is_file():
        raise ValueError(f"{given} is not an index: it has no {MANIFEST}")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        version = manifest["format_version"]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise _damaged(given, f"{MANIFEST} is not its manifest") from None
    if version != FORMAT_VERSION:
        raise ValueError(
            f"the index {given} has format version {version!r:.20}, and this jaxdidm reads version "
            f"{FORMAT_VERSION}; use the jaxdidm that wrote it, or a newer one"
        )
    if manifest.pop("seal", None) != _seal(manifest):
        raise _damaged(given, f"{MANIFEST} has changed")
    return manifest


def _current(folder: Path) -> str | None:
    with contextlib.suppress(ValueError):
        return _manifest(folder, folder)["arrays"]
    return None


def _checked_arrays(
    folder: Path, manifest: dict[str, Any], given: Any
) -> Iterator[tuple[str, np.ndarray]]:
    """The kernels check no index, so no damaged array may reach them."""
    for key, checksum in manifest["checksums"].items():
        path = folder / manifest["arrays"] / f"{key}.npy"
        if _checksum(path) != checksum:
            raise _damaged(given, f"{path.name} is cut or has changed")
        # Copy-on-write, since numba would compile its kernels again for read-only arrays.
        yield key, np.asarray(np.load(path, mmap_mode="c", allow_pickle=False))


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as stream:
        while chunk := stream.read(_CHUNK):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


def _seal(manifest: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(manifest, sort_keys=True).encode())


def _damaged(given: Any, fault: str) -> ValueError:
    return ValueError(f"the index {given} is damaged: {fault}; restore it, or build it again")


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The system frees the lock of a writer that is killed."""
    import filelock

    try:
        with filelock.FileLock(folder / _LOCK, timeout=_LOCK_SECONDS):
            yield
    except filelock.Timeout:
        raise OSError(errno.EBUSY, "another process is writing it") from None
