"""The options that choose a metric and a solver, shared by all commands that compute."""

import argparse
import dataclasses
from typing import Any

import jax

from jaxdidm import DIDM, DistanceMatrix, Exact, Graph, Sinkhorn, pairwise
from jaxdidm._cli.messages import counted, say
from jaxdidm._distances.memory import parse_size
from jaxdidm._distances.metrics.base import Metric
from jaxdidm._distances.solve import chosen_solver, solver_name
from jaxdidm._workers import available_cores

# Each solver's own options, under the names of its arguments.
_SOLVERS = {"exact": (Exact, ("threads",)), "sinkhorn": (Sinkhorn, ("rtol", "max_steps"))}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    metric = parser.add_argument_group("metric")
    metric.add_argument(
        "--depth",
        type=int,
        default=DIDM.depth,
        metavar="N",
        help="rounds of neighbourhood transport (default: %(default)s)",
    )
    metric.add_argument(
        "--normalize",
        type=_word_or_number,
        default=DIDM.normalize,
        metavar="{nodes,degree,NUMBER}",
        help="what a neighbourhood's mass is divided by (default: %(default)s)",
    )
    metric.add_argument(
        "--truncate",
        action="store_true",
        help="cap ground costs at 2, which restores the triangle inequality",
    )
    solver = parser.add_argument_group("solver")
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
    solver.add_argument(
        "--threads", type=int, metavar="N", help="exact: how many threads (default: all cores)"
    )
    solver.add_argument(
        "--memory",
        default="1GiB",
        metavar="SIZE",
        help="working memory, besides the graphs and the result (default: %(default)s)",
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Method:
    """How to compute, with every option checked."""

    metric: Metric
    solver: Exact | Sinkhorn
    memory_budget: int

    @classmethod
    def from_arguments(cls, arguments: argparse.Namespace) -> "Method":
        metric = DIDM(arguments.depth, arguments.normalize, arguments.truncate)
        return cls(
            metric=metric,
            solver=chosen_solver(metric, _asked_solver(arguments)),
            memory_budget=parse_size(arguments.memory, "--memory"),
        )

    def pairwise(self, graphs: list[Graph], others: list[Graph] | None) -> DistanceMatrix:
        return pairwise(
            graphs, others, metric=self.metric, solver=self.solver, memory_budget=self.memory_budget
        )

    def settings(self) -> dict[str, Any]:
        """What to store beside a result."""
        return {
            "metric": {"name": type(self.metric).__name__, **_options(self.metric)},
            "solver": {"name": solver_name(self.solver), **_options(self.solver)},
            "device": self._device(),
        }

    def report(self) -> None:
        settings = self.settings()
        for key in ("metric", "solver"):
            name, options = settings[key].pop("name"), settings[key].items()
            listed = ", ".join(f"{option} {value}" for option, value in options)
            say(f"{key}: {name} ({listed})" if listed else f"{key}: {name}")
        say(f"device: {settings['device']}")

    def _device(self) -> str:
        if isinstance(self.solver, Exact):
            return f"cpu ({counted(self.solver.threads or available_cores(), 'thread')}, float64)"
        return f"{jax.devices()[0].device_kind} ({jax.dtypes.canonicalize_dtype(float)})"


def _asked_solver(arguments: argparse.Namespace) -> Exact | Sinkhorn | None:
    name, options = arguments.solver, {}
    for owner, (_, own) in _SOLVERS.items():
        for option in own:
            if getattr(arguments, option) is None:
                continue
            name = name or owner
            if name != owner:
                flag = "--" + option.replace("_", "-")
                raise ValueError(f"{flag} is an option of the {owner} solver, not of {name}")
            options[option] = getattr(arguments, option)
    return None if name is None else _SOLVERS[name][0](**options)


def _options(settings: Any) -> dict[str, Any]:
    values = {field.name: getattr(settings, field.name) for field in dataclasses.fields(settings)}
    return {name: value for name, value in values.items() if value is not None}


def _word_or_number(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return text.lower()
