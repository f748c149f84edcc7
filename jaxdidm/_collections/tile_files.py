"""Finished tiles on disk."""

import hashlib
import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from jaxdidm._collections.files import scratch_beside, writing
from jaxdidm._collections.recipe import Parts, Recipe
from jaxdidm._collections.tiles import Tile

_SEAL_BYTES = hashlib.sha256().digest_size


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
