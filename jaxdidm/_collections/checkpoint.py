"""A checkpoint: finished tiles, and a manifest of the graphs and settings that they belong to."""

import dataclasses
import hashlib
import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from jaxdidm._cascade import feature_cost
from jaxdidm._collections.files import Destination, scratch_beside, writing
from jaxdidm._collections.tiles import Parts, Recipe, Tile, Tiling
from jaxdidm._graph.codes import Features
from jaxdidm._graph.collection import Collection
from jaxdidm._metrics.base import without_cost

FORMAT_VERSION = 1
FILE_NAME = "manifest.json"

_PROBES = 256
_HASHED_AT_ONCE = 2**20
_SEAL_BYTES = hashlib.sha256().digest_size
_HASHED = {
    "graphs": "other graphs, or the same in another order or with other features",
    "others": "other graphs in its columns",
    "cost": "another cost function",
    "tiles": "other tiles, by another version of jaxdidm",
}


class TileFiles:
    """A file holds a tile's arrays, then a hash of them, of its place and of the job's manifest.

    The hash also exposes what a power cut has lost, so tiles are not synced to the disk.
    """

    def __init__(self, folder: Path, recipe: Recipe, manifest: dict[str, Any], kept: bool) -> None:
        self.folder, self.recipe, self.kept = folder, recipe, kept
        self._job = json.dumps(manifest, sort_keys=True).encode()

    def size(self, tile: Tile) -> int:
        return math.prod(tile.shape) * self.recipe.bytes_per_pair + _SEAL_BYTES

    def write(self, tile: Tile, parts: Parts) -> None:
        data = b"".join(parts[name].astype(dtype).tobytes() for name, dtype in self._layout())
        path = self.folder / self._name(tile)
        what, advice = f"to {self.folder}", ""
        if self.kept:
            what, advice = f"the checkpoint {self.folder}", "; a rerun keeps the finished tiles"
        with writing(what, advice), scratch_beside(path) as scratch:
            path.parent.mkdir(parents=True, exist_ok=True)
            scratch.write_bytes(data + self._seal(tile, data))
            scratch.replace(path)

    def read(self, tile: Tile) -> Parts | None:
        """None if the tile is missing, damaged or another job's."""
        try:
            content = (self.folder / self._name(tile)).read_bytes()
        except FileNotFoundError:
            return None
        data = content[:-_SEAL_BYTES]
        if content[-_SEAL_BYTES:] != self._seal(tile, data):
            return None
        parts, start = {}, 0
        for name, dtype in self._layout():
            parts[name] = np.frombuffer(data, dtype, math.prod(tile.shape), start).reshape(
                tile.shape
            )
            start += parts[name].nbytes
        return parts

    def _layout(self) -> list[tuple[str, np.dtype]]:
        return [(name, dtype.newbyteorder("<")) for name, dtype in self.recipe.fields.items()]

    def _name(self, tile: Tile) -> str:
        return f"tiles/{tile.rows.number}/{tile.columns.number}.tile"

    def _seal(self, tile: Tile, data: bytes) -> bytes:
        return hashlib.sha256(self._job + self._name(tile).encode() + data).digest()


def describe(
    recipe: Recipe, rows: Collection, columns: Collection | None, tiling: Tiling
) -> dict[str, Any]:
    """The manifest of a job. Causes come before their effects, since an error names the first."""
    manifest = {
        "format_version": FORMAT_VERSION,
        "metric": _options(without_cost(recipe.metric), "cost"),
        "solver": _options(recipe.solver, "threads"),
        "precision": recipe.dtype.name,
        "memory_budget": recipe.budget,
        "graphs": _hashed(_contents(rows)),
        "others": None if columns is None else _hashed(_contents(columns)),
        "cost": _cost_sample(recipe, rows, rows if columns is None else columns),
        "tiles": _hashed(block.indices for block in (*tiling.rows, *(tiling.columns or ()))),
    }
    return json.loads(json.dumps(manifest))


def claim(folder: Path, manifest: dict[str, Any]) -> None:
    """Write the manifest into a new checkpoint, or refuse one that belongs to another job."""
    path = folder / FILE_NAME
    if not path.exists():
        with Destination(path, [".json"]).open() as stream:
            stream.write(json.dumps(manifest, indent=2).encode() + b"\n")
        return
    try:
        stored = json.loads(path.read_bytes())
        version = stored["format_version"]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise ValueError(
            f"{path} is not the manifest of a checkpoint; use another folder. If it is a damaged "
            "one, delete it: the tiles of this job will still be found"
        ) from None
    if version != FORMAT_VERSION:
        raise ValueError(
            f"the checkpoint {folder} has format version {version}, and this jaxdidm reads "
            f"version {FORMAT_VERSION}; use the jaxdidm that wrote it, or another folder"
        )
    for key, wanted in manifest.items():
        if stored.get(key) != wanted:
            difference = _HASHED.get(key) or _difference(key, stored.get(key), wanted)
            raise ValueError(
                f"the checkpoint {folder} was made with {difference}; "
                "run the same job again, or use another folder"
            )


def _difference(key: str, stored: Any, wanted: Any) -> str:
    if isinstance(stored, dict) and isinstance(wanted, dict):
        option = next(
            name for name in wanted | stored if stored.get(name, ()) != wanted.get(name, ())
        )
        return _difference(
            key if option == "name" else option, stored.get(option), wanted.get(option)
        )
    return f"{key} {stored}, not {wanted}"


def _options(settings: Any, left_out: str) -> dict[str, Any]:
    names = [field.name for field in dataclasses.fields(settings) if field.name != left_out]
    values = {name: np.asarray(getattr(settings, name)).tolist() for name in names}
    return {"name": type(settings).__name__, **values}


def _cost_sample(recipe: Recipe, *sides: Collection) -> str | None:
    """A function has no stable name, so it is known by its values on the job's own features."""
    cost = recipe.metric.rule().cost
    if cost is None:
        return None
    probes = []
    for side in sides:
        used = side.used_features()
        probes.append(used[np.linspace(0, len(used) - 1, min(_PROBES, len(used))).astype(int)])
    # In float32, so that another machine's last bits do not count.
    return _hashed([feature_cost.on_host(cost, *probes).astype(np.float32)])


def _contents(graphs: Collection) -> list[Features]:
    """All that tells a collection from another. The order and the dtypes are part of the format."""
    union, edge_offsets = graphs.union, graphs.edge_offsets
    shift = np.repeat(graphs.offsets[:-1], np.diff(edge_offsets)).astype(np.int32)
    arrays = [graphs.features, graphs.offsets, edge_offsets, union.features.astype(np.float64)]
    arrays += [union.node_weights, union._edge_weights]
    arrays += [union._senders - shift, union._receivers - shift]
    return arrays if union._edge_features is None else [*arrays, union._edge_features]


def _hashed(arrays: Iterable[Features]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{np.asarray(array[:0]).dtype.str}{array.shape}".encode())
        # `Codes` count as their matrix, which need not fit in memory.
        step = max(1, _HASHED_AT_ONCE // max(1, math.prod(array.shape[1:])))
        for start in range(0, len(array), step):
            digest.update(np.ascontiguousarray(array[start : start + step]).ravel().data)
    return digest.hexdigest()
