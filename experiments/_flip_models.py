"""The classifiers of the experiment on flips. Each sees only the graphs numbered in `training`."""

import dataclasses
import functools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from sklearn.model_selection import train_test_split

import jaxdidm as jd
from experiments._training import fit

WIDTH, DEPTH, BATCH, RATE = 16, 2, 32, 0.02
# A GIN's last bias must offset a sum over about this many nodes; Adam's steps alone are too short.
BIAS_SCALE = 20
LARGEST_IN_TRAINING = 64  # nodes; every graph of a batch is padded to the largest
RETRAINING_SHARE = 0.1  # the middle one of those that `certified_gin` chooses from; not tuned
cross_entropy = optax.softmax_cross_entropy_with_integer_labels


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    graphs: list[jd.Graph]
    classes: np.ndarray
    steps: int
    shares: tuple[float, ...]  # the certificate's shares of the loss to choose from

    @functools.cached_property
    def small(self) -> np.ndarray:
        return np.flatnonzero([graph.num_nodes <= LARGEST_IN_TRAINING for graph in self.graphs])

    @functools.cached_property
    def stack(self) -> jd.Graph:
        graphs = [self.graphs[index] for index in self.small]
        return jd.stack([graph.replace(adjacency=graph.to_dense()) for graph in graphs])

    @property
    def columns(self) -> int:
        return self.graphs[0].features.shape[1]

    def places(self, numbers: np.ndarray) -> np.ndarray:
        """Where these graphs are in the stack."""
        return np.flatnonzero(np.isin(self.small, numbers))


def certified_gin(task: Task, training: np.ndarray, seed: int) -> jd.nn.MPNN:
    """A GIN trained on its certificate, whose share of the loss a held-out fifth chooses."""
    key = jax.random.key(seed)
    start = jd.nn.GIN(
        task.columns, WIDTH, depth=DEPTH, out_size=2, normalize=1, pooling="sum", key=key
    )
    inner, held_out = train_test_split(
        training, test_size=0.2, stratify=task.classes[training], random_state=seed
    )
    graphs, classes = [task.graphs[index] for index in held_out], task.classes[held_out]

    def accuracy_plus_certified(share: float) -> float:
        proof = jd.nn.certify(_trained(task, start, inner, share, seed), graphs, edge_flips=1)
        right = np.asarray(proof.predicted) == classes
        return right.mean() + (right & np.asarray(proof.certified)).mean()

    return _trained(task, start, training, max(task.shares, key=accuracy_plus_certified), seed)


def blind_to_edges(task: Task, training: np.ndarray, seed: int) -> jd.nn.MPNN:
    """An MLP on the counts of the node labels, which no flip can move."""
    readout = eqx.nn.MLP(task.columns, 2, WIDTH, 1, key=jax.random.key(seed))
    start = jd.nn.MPNN(task.columns, [], readout=readout, pooling="sum")
    return _trained(task, start, training, None, seed)


def pyg_gin(task: Task, training: np.ndarray, seed: int) -> jd.nn.MPNN:
    """PyTorch Geometric's GIN with batch norm, trained there on plain cross-entropy."""
    import torch
    from torch_geometric.data import Batch, Data
    from torch_geometric.nn import GIN, global_add_pool

    def as_data(number: int) -> Data:
        graph = task.graphs[number]
        edges = torch.tensor(np.argwhere(graph.to_dense()).T)
        features = torch.tensor(np.asarray(graph.features, np.float32))
        return Data(features, edges, y=int(task.classes[number]))

    torch.manual_seed(seed)
    layers = GIN(task.columns, WIDTH, DEPTH, norm="batch_norm")
    readout = torch.nn.Linear(WIDTH, 2)
    optimizer = torch.optim.Adam([*layers.parameters(), *readout.parameters()], RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, task.steps)
    data = {number: as_data(number) for number in training}
    for numbers in np.random.default_rng(seed).choice(training, (task.steps, BATCH)):
        batch = Batch.from_data_list([data[number] for number in numbers])
        scores = readout(global_add_pool(layers(batch.x, batch.edge_index), batch.batch))
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(scores, batch.y).backward()
        optimizer.step()
        schedule.step()
    return jd.nn.from_pyg(layers.eval(), pooling="sum", readout=readout)


def retrained_pyg_gin(task: Task, training: np.ndarray, seed: int) -> jd.nn.MPNN:
    """The same, imported and then trained further on its certificate."""
    return _trained(task, pyg_gin(task, training, seed), training, RETRAINING_SHARE, seed)


def _trained(
    task: Task, model: jd.nn.MPNN, training: np.ndarray, share: float | None, seed: int
) -> jd.nn.MPNN:
    batches = np.random.default_rng(seed).choice(task.places(training), (task.steps, BATCH))
    # The share rises over the first half: an untrained network's bounds would make it constant.
    shares = None if share is None else share * np.minimum(np.linspace(0, 2, task.steps), 1)
    data = task.stack, task.classes[task.small]
    model = fit(_loss, model, *data, steps=task.steps, rate=RATE, by_step=(batches, shares))
    return _with_scaled_bias(model)


def _with_scaled_bias(model: jd.nn.MPNN) -> jd.nn.MPNN:
    if not isinstance(model, jd.nn.GIN):
        return model
    return eqx.tree_at(lambda gin: gin.readout.bias, model, BIAS_SCALE * model.readout.bias)


def _loss(
    model: jd.nn.MPNN,
    stack: jd.Graph,
    classes: jax.Array,
    places: jax.Array,
    share: jax.Array | None,
) -> jax.Array:
    model = _with_scaled_bias(model)
    batch, classes = jax.tree.map(lambda leaf: leaf[places], (stack, classes))
    plain = jnp.mean(cross_entropy(jax.vmap(model)(batch), classes))
    if share is None:
        return plain
    margins = jd.nn.certified_margins(model, batch, classes, edge_flips=1)
    return (1 - share) * plain + share * jnp.mean(cross_entropy(-margins, classes))
