"""MPNNs of growing width fit the distance from a MUTAG molecule to a fixed one."""

from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

import jaxdidm as jd
from experiments._report import (
    panels,
    parse_arguments,
    read_dataset,
    save_figure,
    spread,
    write_table,
)
from experiments._training import fit, training_mask


def network(columns: int, width: int, seed: int) -> jd.nn.MPNN:
    """Two updates and a readout, each an MLP with one hidden layer."""
    sizes = (2 * columns, width), (2 * width, width), (width, 1)
    *updates, readout = (
        eqx.nn.MLP(in_size, out_size, width, 1, jax.nn.leaky_relu, key=key)
        for (in_size, out_size), key in zip(
            sizes, jax.random.split(jax.random.key(seed), 3), strict=True
        )
    )
    return jd.nn.MPNN(columns, updates, readout=readout)


def errors(predicted: np.ndarray, target: np.ndarray, training: np.ndarray) -> dict[str, float]:
    error = np.abs(predicted - target)
    return {
        "train_max": error[training].max(),
        "train_rms": np.sqrt(np.mean(error[training] ** 2)),
        "test_rms": np.sqrt(np.mean(error[~training] ** 2)),
        "test_pearson": np.corrcoef(predicted[~training], target[~training])[0, 1],
    }


def main(argv: Sequence[str] | None = None) -> None:
    arguments = parse_arguments("universality", __doc__, argv, datasets=["MUTAG"])
    widths, seeds, steps = ([4], 1, 200) if arguments.quick else ([2, 4, 8, 16, 32], 3, 1500)
    graphs = read_dataset(arguments, "MUTAG").graphs
    target = jd.pairwise(graphs, graphs[:1], solver=jd.Exact()).value[:, 0]

    def predict(model: jd.nn.MPNN) -> jax.Array:
        return target.mean() + target.std() * jd.nn.embed(model, graphs)[:, 0]

    def loss(model: jd.nn.MPNN, training: jax.Array) -> jax.Array:
        return jnp.mean((predict(model) - target) ** 2, where=training) / target.var()

    rows = []
    for width in widths:
        runs = []
        for seed in range(seeds):
            training = training_mask(len(graphs), seed)
            model = network(graphs[0].features.shape[1], width, seed)
            predicted = np.asarray(predict(fit(loss, model, training, steps=steps, rate=0.02)))
            runs.append(errors(predicted, target, training))
        rows.append({"width": width})
        for column in runs[0]:
            rows[-1] |= spread(column, [run[column] for run in runs])
    write_table(arguments.output / "errors.csv", rows)

    figure, ((by_width, last),) = panels(1, 2)
    figure.set_size_inches(8, 3.2)
    for column in ("train_max", "test_rms", "train_rms"):
        by_width.loglog(widths, [row[column] for row in rows], "o-", label=column.replace("_", " "))
    by_width.axhline(target.std(), color="grey", linestyle=":", label="rms of a constant")
    by_width.set_xticks(widths, map(str, widths))
    by_width.set_xticks([], minor=True)
    by_width.set(xlabel="width", ylabel="error")
    last.axline((0, 0), slope=1, color="grey", linewidth=1)
    for name, part in (("train", training), ("test", ~training)):
        last.scatter(target[part], predicted[part], s=10, label=name)
    last.set(xlabel="DIDM distance to the first molecule", ylabel=f"output at width {widths[-1]}")
    for axis in (by_width, last):
        axis.legend(frameon=False, fontsize=8)
    save_figure(figure, arguments.output / "universality.png")


if __name__ == "__main__":
    main()
