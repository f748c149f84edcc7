"""What the reader of every format returns: graphs as the file has them, without features yet."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from jaxdidm._memory import require_host
from jaxdidm.io._options import Options, option

Label = str | int | float
# What a node takes in networkx, which is the most on any way to a `Graph`.
_NODE_BYTES = 500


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
    skipped: tuple[str, ...] = ()  # the place and the fault of each graph left out
    found: frozenset[str] = frozenset()  # the roles for which it has the caller's columns
    molecules: bool = False  # whether labels are elements and bond types
    labels_name_nodes: bool = False  # whether the format keeps a node's name as its label


def refuse_or_skip(fault: str, kind: str, options: Options) -> str:
    if not options.skip_invalid:
        remedy = option("skip_invalid=True", "--skip-invalid")
        raise ValueError(f"{fault}; mend it, or skip such {kind} {remedy}") from None
    return fault


def require_nodes(count: int, place: str) -> None:
    """For formats in which a few bytes can declare any number of nodes."""
    require_host(_NODE_BYTES * count, f"{place}, which declares {count:,} nodes or entries,")


@contextlib.contextmanager
def library_errors(place: str, kind: str) -> Iterator[None]:
    """Other libraries' readers meet a bad file with whatever their code happens to raise."""
    try:
        yield
    except Exception as error:
        cause = f"unexpected {error}" if isinstance(error, LookupError) else str(error)
        raise ValueError(
            f"{place}: not readable as {kind} data ({cause or type(error).__name__:.300})"
        ) from None
