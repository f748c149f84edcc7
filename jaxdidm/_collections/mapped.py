"""A result that need not fit in memory: .npy files, written from finished tiles and then mapped."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jaxdidm._collections.checkpoint import TileFiles
from jaxdidm._collections.files import Destination
from jaxdidm._collections.tiles import Block, Parts, Recipe, Tile, Tiling


class MappedResult:
    """The values go to `path`; Sinkhorn's other arrays go beside it, as `NAME.lower.npy` etc."""

    def __init__(
        self, path: str | os.PathLike[str], recipe: Recipe, shape: tuple[int, int]
    ) -> None:
        self.recipe, self.shape = recipe, shape
        self.destinations = {"value": Destination(path, [".npy"])}
        for name in list(recipe.fields)[1:]:
            self.destinations[name] = Destination(Path(path).with_suffix(f".{name}.npy"), [".npy"])
        self.folder = self.destinations["value"].path.parent

    def assemble(self, tiling: Tiling, tiles: TileFiles | None) -> Parts:
        """Write whole rows with plain calls.

        A tile's entries are scattered over the matrix, so writing them through a map would fetch
        every page hundreds of times, and a full disk would kill the process with SIGBUS.
        """
        with contextlib.ExitStack() as stack:
            streams, starts = {}, {}
            for name, dtype in self.recipe.fields.items():
                streams[name] = stream = stack.enter_context(self.destinations[name].open())
                header = {"descr": dtype.str, "fortran_order": False, "shape": self.shape}
                np.lib.format.write_array_header_1_0(stream, header)
                starts[name] = stream.tell()
            for indices, band in () if tiles is None else self._bands(tiling, tiles):
                for name, stream in streams.items():
                    for index, row in zip(indices.tolist(), band[name], strict=True):
                        stream.seek(starts[name] + index * row.nbytes)
                        stream.write(row.data)
            for stream in streams.values():
                stream.flush()  # a full disk shows before any older file is replaced
        return {
            name: np.load(file.path, "r" if all(self.shape) else None)  # no map can be empty
            for name, file in self.destinations.items()
        }

    def _bands(self, tiling: Tiling, tiles: TileFiles) -> Iterator[tuple[np.ndarray, Parts]]:
        """Some rows of the matrix at a time. The caller holds one band while the next is made."""
        width = self.shape[1]
        height = max(1, self.recipe.budget // (2 * width * self.recipe.bytes_per_pair))
        for rows in tiling.rows:
            for start in range(0, len(rows.indices), height):
                chosen = slice(start, start + height)
                band = self.recipe.blank((len(rows.indices[chosen]), width))
                for columns in tiling.columns or tiling.rows:
                    for name, part in _oriented(tiles, rows, columns, tiling).items():
                        band[name][:, columns.indices] = part[chosen]
                yield rows.indices[chosen], band


def _oriented(tiles: TileFiles, rows: Block, columns: Block, tiling: Tiling) -> Parts:
    if tiling.columns is None and columns.number < rows.number:
        return {name: part.T for name, part in _oriented(tiles, columns, rows, tiling).items()}
    tile = Tile(rows, columns)
    parts = tiles.read(tile) if tile.num_pairs else {}
    if parts is None:
        raise ValueError(f"a tile in {tiles.folder} was lost during the run; run it again")
    return parts
