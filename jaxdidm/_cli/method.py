"""The options that choose a metric and a solver, shared by all commands that compute."""

import argparse
import dataclasses
from typing import Any

import jax

from jaxdidm import (
    DIDM,
    WL,
    Boker,
    DistanceMatrix,
    Exact,
    Graph,
    Prokhorov,
    Sinkhorn,
    TreeMover,
    __version__,
    load_metric,
    pairwise,
)
from jaxdidm._cascade.solve import chosen_solver, solver_name
from jaxdidm._cli.messages import counted, say
from jaxdidm._collections.origin import Origin
from jaxdidm._memory import parse_size
from jaxdidm._metrics.base import Metric
from jaxdidm._metrics.saved import as_record
from jaxdidm._threads import available_cores
from jaxdidm.io import Dataset

# Each metric's and solver's own options, under the names of its arguments.
_METRICS = {
    "didm": (DIDM, ("normalize", "truncate", "edge_features")),
    "tree-mover": (TreeMover, ("weight",)),
    "wl": (WL, ("laziness",)),
    "boker": (Boker, ()),
    "prokhorov": (Prokhorov, ()),
}
_METRIC_OPTIONS = ("depth", *(option for _, own in _METRICS.values() for option in own))
_SOLVERS = {"exact": (Exact, ("threads",)), "sinkhorn": (Sinkhorn, ("rtol", "max_steps"))}


def add_arguments(parser: argparse.ArgumentParser, *, exact_only: bool = False) -> None:
    metric = parser.add_argument_group("metric")
    metric.add_argument(
        "--metric",
        type=_metric_name,
        metavar=f"{{{','.join(_METRICS)},FILE.json}}",
        help="a name, or a saved metric (default: the one whose options are given; else didm)",
    )
    metric.add_argument(
        "--depth",
        type=int,
        metavar="N",
        help=f"rounds of neighbourhood transport (default: {DIDM.depth})",
    )
    metric.add_argument(
        "--normalize",
        type=_word_or_number,
        metavar="{nodes,degree,NUMBER}",
        help=f"didm: what a neighbourhood's mass is divided by (default: {DIDM.normalize})",
    )
    metric.add_argument(
        "--truncate",
        action="store_true",
        default=None,
        help="didm: cap ground costs at 2, which restores the triangle inequality",
    )
    metric.add_argument(
        "--edge-features",
        action="store_true",
        default=None,
        help="didm: compare edge features too, such as bond types",
    )
    metric.add_argument(
        "--weight",
        type=_one_or_several_numbers,
        metavar="X[,X...]",
        help=f"tree-mover: one weight, or one for each round (default: {TreeMover.weight})",
    )
    metric.add_argument(
        "--laziness",
        type=float,
        metavar="X",
        help=f"wl: the probability that the walk stays (default: {WL.laziness})",
    )
    solver = parser.add_argument_group("solver")
    if exact_only:
        solver.add_argument("--solver", type=str.lower, choices=["exact"], help="the only one here")
        parser.set_defaults(solver="exact", rtol=None, max_steps=None)
    else:
        _add_choice_of_solver(solver)
    solver.add_argument(
        "--threads", type=int, metavar="N", help="exact: how many threads (default: all cores)"
    )
    solver.add_argument(
        "--memory",
        default="1GiB",
        metavar="SIZE",
        help="working memory, besides the graphs and the result (default: %(default)s)",
    )


def _add_choice_of_solver(solver: argparse._ArgumentGroup) -> None:
    solver.add_argument(
        "--solver",
        type=str.lower,
        choices=_SOLVERS,
        help="default: the one whose options are given; else exact on a CPU, sinkhorn on a GPU",
    )
    solver.add_argument(
        "--rtol",
        type=float,
        metavar="X",
        help=f"sinkhorn: the bracket's relative width (default: {Sinkhorn.rtol})",
    )
    solver.add_argument(
        "--max-steps",
        type=int,
        metavar="N",
        help=f"sinkhorn: the most steps for one problem (default: {Sinkhorn.max_steps})",
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Method:
    """How to compute, with every option checked."""

    metric: Metric
    solver: Exact | Sinkhorn
    memory_budget: int
    cluster: str | None = None  # in words, if the work is done there

    @classmethod
    def from_arguments(cls, arguments: argparse.Namespace) -> "Method":
        metric = saved_metric(arguments)
        if metric is None:
            name, options = _asked(arguments, "metric", _METRICS)
            depth = DIDM.depth if arguments.depth is None else arguments.depth
            metric = _METRICS[name or "didm"][0](depth=depth, **options)
        name, options = _asked(arguments, "solver", _SOLVERS)
        return cls(
            metric=metric,
            solver=chosen_solver(metric, None if name is None else _SOLVERS[name][0](**options)),
            memory_budget=parse_size(arguments.memory, "--memory"),
        )

    def pairwise(
        self, graphs: list[Graph], others: list[Graph] | None, **options: Any
    ) -> DistanceMatrix:
        options.update(metric=self.metric, solver=self.solver, memory_budget=self.memory_budget)
        return pairwise(graphs, others, **options)

    def record(self, paths: list[str], data: Dataset | Origin | None) -> dict[str, Any]:
        """What to store beside a result."""
        read = {key: getattr(data, key, None) for key in ("features", "encoding")}
        return {"jaxdidm": __version__, "inputs": paths, **read, **self.settings()}

    def settings(self) -> dict[str, Any]:
        return {
            "metric": {key: x for key, x in as_record(self.metric).items() if x is not None},
            "solver": {"name": solver_name(self.solver), **_options(self.solver)},
            "device": self._device(),
        }

    def report(self) -> None:
        settings = self.settings()
        for key in ("metric", "solver"):
            name, options = settings[key]["name"], _options(getattr(self, key)).items()
            listed = ", ".join(f"{option} {value}" for option, value in options)
            say(f"{key}: {name} ({listed})" if listed else f"{key}: {name}")
        say(f"device: {settings['device']}")

    def _device(self) -> str:
        if self.cluster is not None:
            return self.cluster
        if isinstance(self.solver, Exact):
            return f"cpu ({counted(self.solver.threads or available_cores(), 'thread')}, float64)"
        devices = jax.local_devices()
        count = f"{len(devices)} x " if len(devices) > 1 else ""
        return f"{count}{devices[0].device_kind} ({jax.dtypes.canonicalize_dtype(float)})"


def names_metric(arguments: argparse.Namespace) -> bool:
    return any(getattr(arguments, option) is not None for option in ("metric", *_METRIC_OPTIONS))


def saved_metric(arguments: argparse.Namespace) -> Metric | None:
    """That of `--metric FILE`."""
    path = getattr(arguments, "metric", None)
    if path is None or path in _METRICS:
        return None
    for option in _METRIC_OPTIONS:
        if getattr(arguments, option) is not None:
            flag = "--" + option.replace("_", "-")
            raise ValueError(f"{path} fixes the whole metric, so leave out {flag}")
    return load_metric(path)


def _asked(
    arguments: argparse.Namespace, kind: str, choices: dict[str, Any]
) -> tuple[str | None, dict[str, Any]]:
    """The metric or solver that was named, or whose options were given, and those options."""
    name, options = getattr(arguments, kind), {}
    for owner, (_, own) in choices.items():
        for option in own:
            if getattr(arguments, option) is None:
                continue
            name = name or owner
            if name != owner:
                flag = "--" + option.replace("_", "-")
                raise ValueError(f"{flag} is an option of the {owner} {kind}, not of {name}")
            options[option] = getattr(arguments, option)
    return name, options


def _options(settings: Any) -> dict[str, Any]:
    values = {field.name: getattr(settings, field.name) for field in dataclasses.fields(settings)}
    return {name: value for name, value in values.items() if value is not None}


def _metric_name(text: str) -> str:
    """Class names such as TreeMover are taken too."""
    letters = text.lower().replace("ö", "o").replace("_", "").replace("-", "")
    name = next((name for name in _METRICS if name.replace("-", "") == letters), text)
    if name not in _METRICS and not text.lower().endswith(".json"):
        raise argparse.ArgumentTypeError(
            f"invalid choice: {text!r} (choose from {', '.join(_METRICS)}, or a .json file)"
        )
    return name


def _one_or_several_numbers(text: str) -> float | list[float]:
    try:
        numbers = [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected numbers such as 0.5 or 1,0.5: {text!r}"
        ) from None
    return numbers[0] if len(numbers) == 1 else numbers


def _word_or_number(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return text.lower()
