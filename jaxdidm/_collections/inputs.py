"""What `pairwise` and the searches share: their two lists of graphs, and their progress bar."""

from typing import Any

from jaxdidm._arrays import is_traced
from jaxdidm._graph.graph import Graph, any_traced
from jaxdidm._graph.padding import as_list, require_same_columns
from jaxdidm._metrics.base import Metric


def listed_sides(
    metric: Metric, solver: Any, **sides: Any
) -> tuple[list[Graph], list[Graph] | None]:
    """The graphs of two named arguments, of which the second may be None."""
    (first_name, first), (second_name, second) = sides.items()
    rule = metric.rule()
    read = {"same_columns": rule.features, "edge_features": rule.edge_features}
    first = as_list(first, first_name, **read)
    if second is not None:
        second = as_list(second, second_name, **read)
    if is_traced(metric, solver) or any_traced([*first, *(second or ())]):
        raise ValueError(
            "pairwise and the searches run on the host; "
            "under jit, vmap or grad, vmap distance over a stack"
        )
    if first and second and rule.features:
        require_same_columns(first[0], second[0], f"{first_name}[0]", f"{second_name}[0]")
    return first, second


def progress_bar(progress: bool | None, total: int, unit: str, done: int = 0) -> Any:
    """A bar on standard error; None means on a terminal only."""
    from tqdm import tqdm

    hidden = None if progress is None else not progress
    return tqdm(total=total, initial=done, unit=unit, unit_scale=True, leave=False, disable=hidden)
