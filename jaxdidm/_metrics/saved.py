"""A metric as a record that JSON can hold. Reading one runs no code that it names."""

import dataclasses
from typing import Any

import numpy as np

from jaxdidm._arrays import is_traced
from jaxdidm._metrics.base import Metric
from jaxdidm._metrics.boker import Boker
from jaxdidm._metrics.didm import DIDM
from jaxdidm._metrics.learned_cost import LearnedCost
from jaxdidm._metrics.learned_didm import LearnedDIDM
from jaxdidm._metrics.prokhorov import Prokhorov
from jaxdidm._metrics.tree_mover import TreeMover
from jaxdidm._metrics.wl import WL

Record = dict[str, Any]

_KINDS = DIDM, TreeMover, WL, Boker, Prokhorov, LearnedDIDM, LearnedCost
_BUILT_IN = {kind.__name__: kind for kind in _KINDS}
# Marks what only the user's program can make again: a function, or a class of their own.
_OWN = "own_code"


def as_record(metric: Metric) -> Record:
    """The metric's name and fields. Equal metrics give equal records, before and after JSON.

    A user's function is recorded only as being one; it must be recognised by its values.
    """
    if is_traced(metric):
        raise ValueError("a metric with traced numbers cannot be saved; do it outside jit and grad")
    return _recorded(metric)


def needs_code(record: Record) -> bool:
    """Whether it stands for a user's function or class, which `from_record` cannot make."""
    return _OWN in record or any(needs_code(x) for x in record.values() if isinstance(x, dict))


def from_record(record: Any) -> Metric:
    """The metric, checked like a new one. Whatever is wrong with the record is a `ValueError`."""
    metric = _built(record)
    if not isinstance(metric, Metric):
        raise ValueError(f"{type(metric).__name__} is not a metric")
    return metric


def _recorded(value: Any) -> Any:
    kind = type(value)
    built_in = _BUILT_IN.get(kind.__name__) is kind
    if built_in or isinstance(value, Metric):
        fields = {x.name: _recorded(getattr(value, x.name)) for x in dataclasses.fields(value)}
        return fields | {"name": kind.__name__} | ({} if built_in else {_OWN: True})
    if isinstance(value, list | tuple):
        return [_recorded(part) for part in value]
    if value is None or isinstance(value, str):
        return value
    if callable(value) or np.asarray(value).dtype.kind not in "biuf":
        return {_OWN: True}
    return np.asarray(value).tolist()


def _built(record: Any) -> Any:
    if not isinstance(record, dict):
        raise ValueError(f"a metric's record must be a mapping; got {type(record).__name__}")
    if _OWN in record:
        raise ValueError("the metric holds Python code of your own, which a file cannot hold")
    fields = dict(record)
    name = fields.pop("name", None)
    if not isinstance(name, str) or name not in _BUILT_IN:
        raise ValueError(f"this version of jaxdidm knows no metric named {name!r:.60}")
    fields = {key: _built(x) if isinstance(x, dict) else x for key, x in fields.items()}
    try:
        return _BUILT_IN[name](**fields)
    except (TypeError, OverflowError) as error:
        raise ValueError(f"the fields do not fit {name}: {error}") from None
