"""What the reader of every format returns: graphs as the file has them, without features yet."""

import dataclasses
from collections.abc import Sequence

import numpy as np

Label = str | int | float


@dataclasses.dataclass(frozen=True, kw_only=True)
class Incomplete:
    """Data that only some nodes or edges have in a usable form. An error once it is needed."""

    reason: str


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class RawGraph:
    """Its reader has checked that edges name its nodes and that attributes are finite."""

    place: str  # where it stands, for messages: "graphs.jsonl, line 3"
    num_nodes: int
    edges: np.ndarray  # [E, 2], nodes numbered from 0; a repeated row is the same edge
    edge_weights: np.ndarray | None = None
    node_weights: np.ndarray | None = None
    directed: bool = False
    node_labels: Sequence[Sequence[Label]] | Incomplete | None = None  # [columns][nodes]
    node_attributes: np.ndarray | Incomplete | None = None  # [nodes, columns]
    # These two are filled in only when edge features are asked for.
    edge_labels: Sequence[Sequence[Label]] | Incomplete | None = None  # [columns][edges]
    edge_attributes: np.ndarray | Incomplete | None = None  # [edges, columns]
    name: str | None = None
    label: Label | list[float] | None = None


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class RawSet:
    source: str
    graphs: list[RawGraph]
    unused: tuple[str, ...] = ()  # what the file holds and the reader passed over
    skipped: tuple[str, ...] = ()  # the place and the fault of each molecule left out
    found: frozenset[str] = frozenset()  # the roles for which it has the caller's columns
    molecules: bool = False  # whether labels are elements and bond types
