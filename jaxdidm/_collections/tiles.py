"""Cutting a distance matrix into tiles whose cost tables fit a memory budget."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from jaxdidm._distances.colours import Colouring
from jaxdidm._distances.memory import format_size, require_host

# Larger blocks would share more colours, but their tables leave the processor's cache.
_MOST_COLOURS = 2048
# These two keep a tile to seconds, so that progress shows and threads finish together.
_MOST_NEIGHBOURS = 16_384
_MOST_GRAPHS = 512


@dataclasses.dataclass(frozen=True)
class Block:
    """Some graphs of a collection, coloured together."""

    indices: np.ndarray
    colouring: Colouring


@dataclasses.dataclass(frozen=True)
class Tile:
    rows: Block
    columns: Block

    @property
    def entries(self) -> int:
        """The size of its largest cost table."""
        return self.rows.colouring.num_colours * self.columns.colouring.num_colours

    @property
    def num_pairs(self) -> int:
        count = len(self.rows.indices)
        if self.rows is self.columns:
            return count * (count - 1) // 2
        return count * len(self.columns.indices)


def plan_tiles(
    rows: Colouring, columns: Colouring | None, budget: int, bytes_per_entry: int, at_once: int,
    kinds: Callable[[Colouring], np.ndarray] | None = None,
) -> list[Tile]:
    """Tiles that cover the matrix, or its upper triangle if `columns` is None.

    Each fits the budget. Unless single graphs are too large for that, `at_once` of them do.
    Graphs to which `kinds` gives different values are kept in different blocks.
    """
    entries = budget // bytes_per_entry
    side = min(_MOST_COLOURS, math.isqrt(entries // at_once))

    def blocks_against(colouring: Colouring, other: Colouring) -> list[Block]:
        # A graph is never split, so the other side's largest one limits this side's blocks.
        kind = np.zeros(colouring.nodes.size) if kinds is None else kinds(colouring)
        return _blocks(colouring, min(side, entries // _largest_graph(other)), kind)

    if columns is None:
        blocks = blocks_against(rows, rows)
        tiles = [Tile(a, b) for start, a in enumerate(blocks) for b in blocks[start:]]
    else:
        column_blocks = blocks_against(columns, rows)
        tiles = [Tile(a, b) for a in blocks_against(rows, columns) for b in column_blocks]
    tiles = [tile for tile in tiles if tile.num_pairs]
    largest = max(tiles, key=lambda tile: tile.entries, default=None)
    if largest is not None and largest.entries > entries:
        raise ValueError(
            f"graphs {largest.rows.indices[-1]} and {largest.columns.indices[-1]} need "
            f"{format_size(largest.entries * bytes_per_entry)} together, over the memory budget "
            f"of {format_size(budget)}; raise the budget"
        )
    return tiles


def colour_counts(colouring: Colouring) -> np.ndarray:
    """The colours in each graph; nodes without mass in the last step have colours too."""
    from jaxdidm._distances.refinement import merge_by_colour

    nodes = colouring.nodes._replace(masses=np.ones(len(colouring.nodes.points)))
    offsets, _, _ = merge_by_colour(nodes, np.arange(colouring.num_colours))
    return np.diff(offsets) + colouring.has_blank


def require_budget(
    rows: np.ndarray, columns: np.ndarray | None, bytes_per_entry: int, budget: int
) -> int:
    """The bytes that the largest pair needs, from `colour_counts`; refused if over the budget."""
    if columns is None:
        (first, second), columns = sorted(np.argsort(rows)[-2:]), rows
    else:
        first, second = rows.argmax(), columns.argmax()
    needed = int(rows[first]) * int(columns[second]) * bytes_per_entry
    require_host(needed, f"the pair of graphs {first} and {second}")
    if needed > budget:
        raise ValueError(
            f"graphs {first} and {second} need {format_size(needed)} together, over the memory "
            f"budget of {format_size(budget)}; raise the budget"
        )
    return needed


def _largest_graph(colouring: Colouring) -> int:
    """The most colours in one graph; nodes without mass in the last step have colours too."""
    nodes = colouring.nodes
    owners = np.repeat(np.arange(nodes.size), nodes.widths)
    distinct = np.unique(owners * colouring.num_colours + nodes.points) // colouring.num_colours
    return int(np.bincount(distinct).max()) + colouring.has_blank


def _blocks(colouring: Colouring, most_colours: int, kinds: np.ndarray) -> list[Block]:
    nodes = colouring.nodes
    widths = np.zeros(colouring.num_colours, np.int64)
    if colouring.neighbourhoods:
        widths = colouring.neighbourhoods[-1].widths
    last_block = np.full(colouring.num_colours, -1)
    members: list[list[int]] = [[]]
    colours, neighbours = int(colouring.has_blank), 0
    # Masses depend on a graph's size, so graphs of one size share the most colours.
    for graph in np.lexsort((nodes.widths, kinds)):
        own = np.unique(nodes.points[nodes.offsets[graph] : nodes.offsets[graph + 1]])
        new = own[last_block[own] != len(members)]
        if members[-1] and (
            colours + len(new) > most_colours
            or neighbours + widths[new].sum() > _MOST_NEIGHBOURS
            or len(members[-1]) == _MOST_GRAPHS
            or kinds[graph] != kinds[members[-1][0]]
        ):
            members.append([])
            colours, neighbours, new = int(colouring.has_blank), 0, own
        members[-1].append(graph)
        last_block[new] = len(members)
        colours += len(new)
        neighbours += widths[new].sum()
    return [Block(indices, colouring.take(indices)) for indices in map(np.array, members)]
