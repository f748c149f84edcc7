"""What a checkpoint belongs to: its graphs, and every setting that changes a result."""

import dataclasses
import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from jaxdidm._collections.collection import Collection
from jaxdidm._collections.files import Destination
from jaxdidm._collections.recipe import Recipe
from jaxdidm._collections.tiles import Tiling
from jaxdidm._distances import feature_cost

FORMAT_VERSION = 1
FILE_NAME = "manifest.json"

_PROBES = 256
_HASHED = {
    "graphs": "other graphs, or the same in another order or with other features",
    "others": "other graphs in its columns",
    "cost": "another cost function",
    "tiles": "other tiles, by another version of jaxdidm",
}


def describe(
    recipe: Recipe, rows: Collection, columns: Collection | None, tiling: Tiling
) -> dict[str, Any]:
    """The manifest of a job. Causes come before their effects, since an error names the first."""
    manifest = {
        "format_version": FORMAT_VERSION,
        "metric": _options(recipe.metric, "cost"),
        "solver": _options(recipe.solver, "threads"),
        "precision": recipe.dtype.name,
        "memory_budget": recipe.budget,
        "graphs": _hashed(rows.contents()),
        "others": None if columns is None else _hashed(columns.contents()),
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
    except (ValueError, LookupError, TypeError):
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
    cost = recipe.metric._feature_cost()
    if cost is None:
        return None
    probes = []
    for side in sides:
        used = side.used_features()
        probes.append(used[np.linspace(0, len(used) - 1, min(_PROBES, len(used))).astype(int)])
    # In float32, so that another machine's last bits do not count.
    return _hashed([feature_cost.on_host(cost, *probes).astype(np.float32)])


def _hashed(arrays: Iterable[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).ravel().data)
    return digest.hexdigest()
