"""Spectral operators and a plain GNN learn operators of a signal, and are tested on larger graphs.

Signals mix the three leading eigenfunctions of a Gaussian graphon. Each network has two outputs,
trained together: the identity, and the nonlinear operator `f / |f| + S(f^2)` of the limit.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxdidm as jd
from experiments._report import panels, parse_arguments, save_figure, spread, write_table

LIMIT = jd.graphons.GaussianKernel(0.2)
MODES = 3
DOMAINS = ("one orthant", "all orthants")
TARGETS = ("identity", "nonlinear")
BATCH = 8


@dataclasses.dataclass(frozen=True)
class Plan:
    networks: tuple[str, ...] = ("spectral", "sign-invariant", "SignNet", "plain GNN")
    seeds: int = 5
    steps: int = 3000
    training_size: int = 200
    training_graphs: int = 256
    test_size: int = 800
    test_graphs: int = 32
    resolution: int = 400
    degrees: tuple[int, ...] = (8, 16, 32, 64, 128)


QUICK = Plan(("spectral", "sign-invariant"), 1, 300, 100, 32, 150, 8, 150, (8, 128))


class Examples(eqx.Module):
    graphs: jd.Graph
    spectra: jd.nn.Spectrum
    targets: jax.Array


def build(name: str, key: jax.Array) -> Any:
    """Widths that give each network about 1,400 weights."""
    options: dict[str, Any] = {"key": key, "out_size": len(TARGETS), "activation": jax.nn.silu}
    if name == "plain GNN":
        return jd.nn.ShiftGNN(1, 18, depth=3, **options)
    if name == "SignNet":
        return jd.nn.SignNetOperator(MODES, 18, depth=2, **options)
    kind = jd.nn.SpectralOperator if name == "spectral" else jd.nn.SignInvariantOperator
    return kind(MODES, 32, depth=2, **options)


@eqx.filter_jit
def spectra_of(graphs: jd.Graph) -> jd.nn.Spectrum:
    return jax.lax.map(lambda graph: jd.nn.spectrum(graph, MODES), graphs)


def examples(
    rng: np.random.Generator, domain: str, size: int | None, count: int, resolution: int
) -> Examples:
    """Each has its own signal, on a new sample, or on the limit if `size` is None."""
    grid = LIMIT.to_graph(resolution)
    basis = np.asarray(jd.nn.spectrum(grid, MODES).eigenfunctions)
    basis = basis * np.sign(basis[0])  # the same orthant on every machine
    graphs, targets = [], []
    for _ in range(count):
        signs = 1 if domain == "one orthant" else rng.choice([-1, 1], MODES)
        signal = basis @ (signs * rng.uniform(0.5, 1.5, MODES))
        nonlinear = signal / np.mean(signal**2) ** 0.5 + grid.to_dense() @ signal**2 / resolution
        graph, cells = grid, np.arange(resolution)
        if size is not None:
            graph, positions = LIMIT.sample(jax.random.key(rng.integers(2**31)), size)
            cells = LIMIT.locate(positions, resolution)
        graphs.append(jd.Graph.from_dense(graph.to_dense(), signal[cells]))
        targets.append(np.column_stack([signal, nonlinear])[cells])
    stacked = jax.device_put(jd.stack(graphs))
    return Examples(stacked, spectra_of(stacked), jax.device_put(np.array(targets)))


@eqx.filter_jit
def predict(model: Any, data: Examples) -> jax.Array:
    """NaN for a graph that is outside the model's theory."""
    if isinstance(model, jd.nn.ShiftGNN):
        return jax.vmap(model.node_outputs)(data.graphs)
    if isinstance(model, jd.nn.FilterOperator):
        return jax.lax.map(lambda graph: model(graph), data.graphs)
    return jax.vmap(model)(data.spectra)


@eqx.filter_jit
def train(model: Any, data: Examples, batches: jax.Array) -> Any:
    """Adam, on the examples that each row of `batches` names."""
    optimizer = optax.adam(optax.cosine_decay_schedule(0.01, len(batches)))
    weights, rest = eqx.partition(model, eqx.is_inexact_array)

    def loss(weights: Any, batch: Examples) -> jax.Array:
        return jnp.mean((predict(eqx.combine(weights, rest), batch) - batch.targets) ** 2)

    def step(carry: tuple, chosen: jax.Array) -> tuple[tuple, None]:
        weights, state = carry
        gradient = jax.grad(loss)(weights, jax.tree.map(lambda leaf: leaf[chosen], data))
        updates, state = optimizer.update(gradient, state)
        return (eqx.apply_updates(weights, updates), state), None

    (weights, _), _ = jax.lax.scan(step, (weights, optimizer.init(weights)), batches)
    return eqx.combine(weights, rest)


def relative_errors(predicted: Any, targets: Any) -> np.ndarray:
    """For each target, the root mean squared error over the root mean square."""
    squares = np.square(np.subtract(predicted, targets)).mean(axis=(0, 1))
    return np.sqrt(squares / np.square(targets).mean(axis=(0, 1)))


def trial(plan: Plan, domain: str, seed: int) -> tuple[dict, dict, int]:
    """Errors by network and test set; the filter form's gaps; training graphs left out."""
    rng = np.random.default_rng(seed)
    training = examples(rng, domain, plan.training_size, plan.training_graphs, plan.resolution)
    tests = {
        "limit" if size is None else f"n={size}": examples(
            rng, domain, size, plan.test_graphs, plan.resolution
        )
        for size in (plan.test_size, None)
    }
    modes = training.spectra
    outside = np.any(modes.repeated | modes.beyond_rank | modes.near_zero, axis=1)
    batches = rng.choice(np.flatnonzero(~outside), (plan.steps, BATCH))
    models = {
        name: train(build(name, jax.random.key(seed)), training, batches) for name in plan.networks
    }
    gaps, grid = {}, LIMIT.to_graph(plan.resolution)
    for degree in plan.degrees:
        models["filter form"] = jd.nn.FilterOperator(models["spectral"], grid, degree=degree)
        for test, data in tests.items():
            if domain == DOMAINS[0]:
                outputs = (predict(models[name], data) for name in ("filter form", "spectral"))
                gaps[degree, test] = relative_errors(*outputs)[1]
    errors = {
        (name, test): relative_errors(predict(model, data), data.targets)
        for name, model in models.items()
        for test, data in {"training": training, **tests}.items()
        if name != "filter form" or test != "training"
    }
    return errors, gaps, int(outside.sum())


def draw(rows: list[dict], gaps: list[dict], test: str, path: Path) -> None:
    figure, (axes,) = panels(1, 3)
    figure.set_size_inches(11, 3.4)
    for axis, domain in zip(axes, DOMAINS, strict=False):
        shown = [row for row in rows if (row["signals"], row["graphs"]) == (domain, test)]
        for offset, target in zip((-0.2, 0.2), TARGETS, strict=True):
            means, deviations = ([row[target + end] for row in shown] for end in ("", "_sd"))
            axis.barh(np.arange(len(shown)) + offset, means, 0.4, xerr=deviations, label=target)
        axis.set_yticks(range(len(shown)), [row["network"] for row in shown])
        axis.invert_yaxis()
        axis.set(title=domain, xlabel=f"relative error at {test}")
    for graphs in dict.fromkeys(row["graphs"] for row in gaps):
        points = [(row["degree"], row["gap"]) for row in gaps if row["graphs"] == graphs]
        axes[2].loglog(*np.transpose(points), "o-", label=graphs)
    degrees = sorted({row["degree"] for row in gaps})
    axes[2].set_xticks(degrees, map(str, degrees))
    axes[2].set_xticks([], minor=True)
    axes[2].set(title="filter form against spectral", xlabel="degree", ylabel="relative gap")
    for axis in axes[::2]:
        axis.legend(frameon=False, fontsize=8)
    save_figure(figure, path)


def main(argv: Sequence[str] | None = None) -> None:
    arguments = parse_arguments("operator_learning", __doc__, argv)
    plan = QUICK if arguments.quick else Plan()
    rows, gap_rows = [], []
    for domain in DOMAINS:
        trials = [trial(plan, domain, seed) for seed in range(plan.seeds)]
        errors, gaps, left_out = zip(*trials, strict=True)
        print(f"{domain}: {sum(left_out)} training graphs were outside the theory, and left out")
        for name, test in errors[0]:
            rows.append({"signals": domain, "network": name, "graphs": test})
            for column, target in enumerate(TARGETS):
                rows[-1] |= spread(target, [run[name, test][column] for run in errors])
        gap_rows += [
            {"degree": degree, "graphs": test, **spread("gap", [run[degree, test] for run in gaps])}
            for degree, test in gaps[0]
        ]
    write_table(arguments.output / "errors.csv", rows)
    write_table(arguments.output / "filter_form.csv", gap_rows)
    draw(rows, gap_rows, f"n={plan.test_size}", arguments.output / "operator_learning.png")


if __name__ == "__main__":
    main()
