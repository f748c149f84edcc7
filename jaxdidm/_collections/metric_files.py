"""A metric as a JSON file."""

import json
import os
from pathlib import Path

from jaxdidm._collections.files import Destination
from jaxdidm._metrics import saved
from jaxdidm._metrics.base import Metric

FORMAT_VERSION = 1


def save_metric(metric: Metric, path: str | os.PathLike[str]) -> None:
    """Write a built-in or learned metric to a `.json` file, for `load_metric` and `--metric`.

    Example:
        >>> import pathlib, tempfile
        >>> import jaxdidm as jd
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     jd.save_metric(jd.TreeMover(3, 0.5), pathlib.Path(folder, "metric.json"))
        ...     jd.load_metric(pathlib.Path(folder, "metric.json"))
        TreeMover(depth=3, weight=0.5)
    """
    if not isinstance(metric, Metric):
        raise TypeError(
            f"save_metric takes a metric, such as a learner's metric_; got {type(metric).__name__}"
        )
    record = saved.as_record(metric)
    if saved.needs_code(record):
        raise ValueError("the metric holds Python code of your own, which a file cannot hold")
    text = json.dumps({"format_version": FORMAT_VERSION, "metric": record}, indent=1)
    with Destination(path, [".json"]).open() as stream:
        stream.write(text.encode() + b"\n")


def load_metric(path: str | os.PathLike[str]) -> Metric:
    """The metric that `save_metric` wrote, equal to the last bit. No code in the file is run."""
    contents = Path(path).expanduser().read_bytes()
    try:
        stored = json.loads(contents)
        version, record = stored["format_version"], stored["metric"]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise ValueError(f"{path} is not a metric that save_metric wrote") from None
    if version != FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version!r:.20}, and this jaxdidm reads version "
            f"{FORMAT_VERSION}; use the jaxdidm that wrote it"
        )
    try:
        return saved.from_record(record)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
