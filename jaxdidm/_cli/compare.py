"""Whether two sets of graphs differ, and how."""

import argparse
import json
from typing import Any

import numpy as np

import jaxdidm
from jaxdidm import Exact, sets
from jaxdidm._arrays import whole_number
from jaxdidm._cli import figures, inputs, method
from jaxdidm._cli.messages import counted, say, show
from jaxdidm._collections.files import Destination
from jaxdidm.io import Dataset

FORMAT_VERSION = 1

_FIGURES = ("statistic", "p_value", "precision", "recall", "uniqueness", "novelty")
_LEVEL = 0.05
_FURTHEST = 3
# Each option of `sets.compare`, with its least value and its meaning.
_OPTIONS = {
    "seed": (0, "for the permutations, and the samples of large sets"),
    "permutations": (1, "how many shuffles give the p-value"),
    "sample_size": (2, "the most graphs of each set for the test, precision and recall"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="REAL", help=inputs.PATH_HELP)
    parser.add_argument("other", metavar="GENERATED", help="the set to compare with it")
    inputs.add_features(parser)
    parser.add_argument("-o", "--output", metavar="FILE", help="also write a .json file")
    figures.add_option(parser, "--plot", "both sets on one map, and their furthest graphs")
    defaults = sets.compare.__kwdefaults__ or {}
    for name, (_, meaning) in _OPTIONS.items():
        parser.add_argument(
            _flag(name),
            type=int,
            default=defaults[name],
            metavar="N",
            help=f"{meaning} (default: %(default)s)",
        )
    method.add_arguments(parser, exact_only=True)


def run(arguments: argparse.Namespace) -> None:
    how = method.Method.from_arguments(arguments)
    assert isinstance(how.solver, Exact)
    options: dict[str, Any] = {
        name: whole_number(getattr(arguments, name), _flag(name), least)
        for name, (least, _) in _OPTIONS.items()
    }
    destination = None if arguments.output is None else Destination(arguments.output, [".json"])
    picture = figures.destination(arguments.plot)
    real, generated = both = inputs.read(arguments)
    for path, data in zip(inputs.paths(arguments), both, strict=True):
        if len(data.graphs) < 2:
            raise ValueError(f"{path} has {counted(len(data.graphs), 'graph')}; a set needs two")
    inputs.report(both)
    how.report()

    found = sets.compare(
        real.graphs,
        generated.graphs,
        metric=how.metric,
        solver=how.solver,
        memory_budget=how.memory_budget,
        **options,
    )
    sides = {
        "real": _side(real, found.real_sample, found.real_gaps),
        "generated": _side(generated, found.generated_sample, found.generated_gaps),
    }
    show(_report(found, sides))
    if destination is not None:
        record = {
            "format_version": FORMAT_VERSION,
            **{name: getattr(found, name) for name in _FIGURES},
            "settings": how.record(inputs.paths(arguments), real) | options,
            **sides,
        }
        with destination.open() as stream:
            stream.write(json.dumps(record, indent=1).encode() + b"\n")
        say(f"wrote: {destination.given}")
    if picture is not None:
        figure = jaxdidm.plot.comparison(
            real.graphs,
            generated.graphs,
            found,
            real_names=real.names,
            generated_names=generated.names,
        )
        figures.save(figure, picture)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _side(data: Dataset, sample: np.ndarray, gaps: np.ndarray) -> dict[str, Any]:
    """A set's size, and its sampled graphs, furthest from the other set first."""
    order = np.argsort(-gaps, kind="stable")
    listed = zip(sample[order].tolist(), gaps[order].tolist(), strict=True)
    furthest = [{"index": index, "name": data.names[index], "gap": gap} for index, gap in listed]
    return {"count": len(data.graphs), "furthest": furthest}


def _report(found: sets.Comparison, sides: dict[str, dict[str, Any]]) -> dict[str, object]:
    sizes, furthest = {}, {}
    for name, side in sides.items():
        count, listed = side["count"], side["furthest"]
        sampled = f", of which {len(listed):,} were sampled" if len(listed) < count else ""
        sizes[name] = counted(count, "graph") + sampled
        apart = [f"{one['name']} ({one['gap']:.3g})" for one in listed[:_FURTHEST] if one["gap"]]
        furthest[f"furthest {name}"] = ", ".join(apart) or "none; each is in the other set"
    verdict = "the sets differ" if found.p_value < _LEVEL else "no difference was found"
    return {
        **sizes,
        "verdict": f"{verdict} (p = {found.p_value:.3g}, energy distance {found.statistic:.3g})",
        "precision": f"{found.precision:.1%} of the generated graphs lie among the real ones",
        "recall": f"{found.recall:.1%} of the real graphs lie among the generated ones",
        "uniqueness": f"{found.uniqueness:.1%} of the generated graphs are left without repeats",
        "novelty": f"{found.novelty:.1%} of the generated graphs are the same as no real one",
        **furthest,
        "note": '"the same" means at distance 0, which need not mean isomorphic',
    }
