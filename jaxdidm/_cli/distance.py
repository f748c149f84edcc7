"""The distance between two graphs, with its bounds."""

import argparse

import jaxdidm
from jaxdidm._cli import figures, inputs, method
from jaxdidm._cli.messages import counted, show
from jaxdidm.io import Dataset
from jaxdidm.io._cells import tidy


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_paths(parser, "the file of the second graph (default: PATH)")
    parser.add_argument(
        "--graphs",
        nargs=2,
        metavar=("FIRST", "SECOND"),
        help="which two, by name or by position from 0; needed if the input holds more than two",
    )
    figures.add_option(parser, "--plot", "both graphs, with the coupling between their nodes")
    method.add_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    how = method.Method.from_arguments(arguments)
    picture = figures.destination(arguments.plot)
    sets, paths = inputs.read(arguments), inputs.paths(arguments)
    if arguments.graphs is not None:
        first = _find(arguments.graphs[0], sets[0], paths[0])
        second = _find(arguments.graphs[1], sets[-1], paths[-1])
    elif (count := sum(len(data.graphs) for data in sets)) == 2:
        first, second = 0, -1
    else:
        raise ValueError(
            f"the input holds {counted(count, 'graph')}; choose two with --graphs FIRST SECOND"
        )
    inputs.report(sets)
    how.report()
    # Unlike solve, pairwise keeps an exact result in float64.
    g, h = sets[0].graphs[first], sets[-1].graphs[second]
    result = how.pairwise([g], [h])
    show(
        {
            "first": sets[0].names[first],
            "second": sets[-1].names[second],
            "distance": result.value.item(),
            "lower": result.lower.item(),
            "upper": result.upper.item(),
            "converged": "yes" if result.converged.item() else "no",
        }
    )
    if picture is not None:
        solution = jaxdidm.solve(g, h, metric=how.metric, solver=how.solver)
        figures.save(jaxdidm.plot.pair(g, h, solution), picture)


def _find(wanted: str, data: Dataset, path: str) -> int:
    wanted = tidy(wanted)
    matches = [at for at, name in enumerate(data.names) if name == wanted]
    matches = matches or [
        at for at, name in enumerate(data.names) if name.casefold() == wanted.casefold()
    ]
    if len(matches) > 1:
        raise ValueError(
            f"{path} has {len(matches)} graphs named {wanted!r}; "
            f"give a position, such as {matches[0]} or {matches[1]}"
        )
    if matches:
        return matches[0]
    if wanted.isdecimal() and int(wanted) < len(data.graphs):
        return int(wanted)
    raise ValueError(
        f"{path} has no graph {wanted!r}; give a name, such as {data.names[0]!r}, "
        f"or a position from 0 to {len(data.graphs) - 1}"
    )
