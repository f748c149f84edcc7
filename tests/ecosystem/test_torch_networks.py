"""`nn.from_pyg`, against the modules' own `forward`."""

import csv
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxdidm as jd
from tests.nn.every_flip import check_certificates, plain_graph
from tests.nn.helpers import COLUMNS, WIDTH, random_graph, reweighted
from tests.test_docs import FENCED, ROOT, text_of

torch = pytest.importorskip("torch")
pyg = pytest.importorskip("torch_geometric")
nn, gnn = torch.nn, pyg.nn

POOLS = {"mean": gnn.global_mean_pool, "sum": gnn.global_add_pool}
NETWORK = COLUMNS, WIDTH, 3


def gin_conv(**options):
    steps = nn.Linear(COLUMNS, WIDTH), nn.BatchNorm1d(WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH)
    return gnn.GINConv(nn.Sequential(*steps), **options)


def two(kind, **options):
    return [kind(COLUMNS, WIDTH, **options), nn.ReLU(), kind(WIDTH, WIDTH, **options)]


ACTIVATIONS = [
    *(nn.ELU(), nn.GELU(), nn.GELU("tanh"), nn.LeakyReLU(0.2), nn.PReLU(), nn.Sigmoid()),
    *(nn.SiLU(), nn.Softplus(), nn.Tanh(), torch.relu, torch.tanh, nn.functional.gelu),
    nn.functional.leaky_relu,
]
LAYERS = {
    "GIN": lambda: [gnn.GIN(*NETWORK, norm="batch_norm", dropout=0.5)],
    "GIN, act_first": lambda: [gnn.GIN(*NETWORK, norm="batch_norm", act_first=True, act="elu")],
    "GIN, cat": lambda: [gnn.GIN(*NETWORK, jk="cat", train_eps=True), nn.Tanh()],
    "GIN, last": lambda: [gnn.GIN(*NETWORK, out_channels=WIDTH, jk="last")],
    "GraphSAGE": lambda: [gnn.GraphSAGE(*NETWORK, out_channels=WIDTH, norm="batch_norm")],
    "GraphSAGE, cat": lambda: [gnn.GraphSAGE(*NETWORK, jk="cat", project=True, aggr="sum")],
    "GINConv": lambda: [gin_conv(eps=0.3)],
    "GINConv, mean": lambda: [gin_conv(eps=-2.0, aggr="mean")],
    "GraphConv": lambda: two(gnn.GraphConv),
    "GraphConv, mean": lambda: two(gnn.GraphConv, aggr="mean", bias=False),
    "GraphConv, reversed": lambda: two(gnn.GraphConv, flow="target_to_source"),
    "SAGEConv": lambda: two(gnn.SAGEConv),
    "SAGEConv, sum": lambda: two(gnn.SAGEConv, aggr="sum", root_weight=False),
    "SAGEConv, project": lambda: two(gnn.SAGEConv, project=True),
    "mixed": lambda: [
        gnn.MLP([COLUMNS, 3, COLUMNS], dropout=0.5, plain_last=False),
        gin_conv(),
        gnn.BatchNorm(WIDTH, affine=False),
        nn.Dropout(),
        gnn.GraphConv(WIDTH, 5),
        gnn.Linear(5, WIDTH),
    ],
    "no edges": lambda: [nn.Linear(COLUMNS, WIDTH), nn.Identity()],
}


def as_if_trained(modules):
    """In evaluation mode, with seeded weights and batch statistics."""
    torch.manual_seed(0)
    together = nn.ModuleList(module for module in modules if isinstance(module, nn.Module))
    for name, values in together.eval().state_dict().items():
        if name.endswith("running_var"):
            values.uniform_(0.5, 2)
        elif values.is_floating_point() and not name.endswith("eps"):
            values.uniform_(-0.6, 0.6)
    return modules


def as_data(graph, weighted):
    adjacency = torch.tensor(np.asarray(graph.to_dense(), np.float32))
    edges = adjacency.nonzero().T
    weights = adjacency[*edges] if weighted else None
    features = torch.tensor(np.asarray(graph.features, np.float32))
    return pyg.data.Data(features, edges, edge_weight=weights)


@torch.no_grad()
def their_states(layers, data):
    states = data.x
    for layer in layers:
        if isinstance(layer, gnn.GraphConv):
            states = layer(states, data.edge_index, data.edge_weight)
        elif isinstance(layer, gnn.MessagePassing | gnn.GIN | gnn.GraphSAGE):
            states = layer(states, data.edge_index)
        else:
            states = layer(states)
    return states


def example(rng, weighted):
    """Directed, with a self-loop, a node that only sends, and an isolated one."""
    adjacency = rng.uniform(0.1, 2, (6, 6)) * (rng.random((6, 6)) < 0.5)
    adjacency[0] = adjacency[:, :2] = 0
    adjacency[1, 2] = adjacency[2, 2] = 0.5
    graph = jd.Graph.from_dense(adjacency if weighted else adjacency > 0, rng.normal(size=(6, 2)))
    return graph, as_data(graph, weighted)


@pytest.mark.parametrize("pooling", POOLS)
@pytest.mark.parametrize("name", LAYERS)
def test_outputs_agree(name, pooling):
    *layers, readout = as_if_trained([*LAYERS[name](), gnn.MLP([WIDTH, 5, 3])])
    model = jd.nn.from_pyg(
        layers[0] if len(layers) == 1 else layers, pooling=pooling, readout=readout
    )
    graph, data = example(np.random.default_rng(0), name.startswith("GraphConv"))
    states = their_states(layers, data)
    expected = readout(POOLS[pooling](states, None)).detach()[0]
    assert_allclose(model.node_states(data), states, rtol=0, atol=1e-5)
    for output in (model(data), model(graph), jd.nn.embed(model, [data])[0]):
        assert_allclose(output, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=lambda x: getattr(x, "__name__", str(x)))
def test_activations_agree(activation):
    layers = as_if_trained([nn.Linear(1, WIDTH), activation])
    data = pyg.data.Data(torch.linspace(-12, 12, 49)[:, None])
    states = jd.nn.from_pyg(layers).node_states(data)
    assert_allclose(states, their_states(layers, data), rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", ["GIN, cat", "GraphConv, mean", "SAGEConv, project"])
def test_certificates_of_imported_models_hold(name):
    rng, layers = np.random.default_rng(0), as_if_trained(LAYERS[name]())
    imported = jd.nn.from_pyg(layers, pooling="sum", readout=nn.Linear(WIDTH, 2))
    draw = random_graph if name.startswith("GraphConv") else plain_graph
    certified = [
        check_certificates(
            reweighted(imported, rng, rng.choice([0.1, 0.3, 0.6])),
            lambda model: model.readout.layers[-1].bias,
            draw(rng, directed=True),
            rng.choice([0.0, 0.1]),
            True,
            rng,
        )
        for _ in range(40)
    ]
    assert sum(most >= 1 for most in certified) >= 4


@pytest.mark.parametrize(("name", "normalize"), [("GINConv", 1), ("SAGEConv", "degree")])
def test_the_models_metric_bounds_it(name, normalize):
    rng, model = np.random.default_rng(0), jd.nn.from_pyg(as_if_trained(LAYERS[name]()))
    assert model.metric.normalize == normalize
    graphs = [plain_graph(rng) for _ in range(12)]
    limits = jd.nn.limits(graphs, normalize=normalize)
    slope = jd.nn.lipschitz_bound(model, limits.radius, max_mass=limits.max_mass)
    outputs = np.asarray(jd.nn.embed(model, graphs))
    distances = jd.pairwise(graphs, metric=model.metric, solver=jd.Exact()).value
    assert (np.linalg.norm(outputs[:, None] - outputs, axis=2) <= float(slope) * distances).all()


def test_an_attack_on_a_batch_fools_the_original():
    rng, (*layers, readout) = np.random.default_rng(0), as_if_trained([gin_conv(), nn.Linear(4, 2)])

    def lead(data):
        return readout(their_states(layers, data).sum(dim=0)).diff().item()

    batch = [as_data(plain_graph(rng), False) for _ in range(12)]
    readout.bias.data[0] += np.median([*map(lead, batch)])
    model = jd.nn.from_pyg(layers, pooling="sum", readout=readout)
    attacks = jd.nn.attack_edges(model, pyg.data.Batch.from_data_list(batch), edge_flips=2)
    assert any(attack.success for attack in attacks)
    for data, attack in zip(batch, attacks, strict=True):
        assert attack.success == (lead(data) * lead(as_data(attack.graph, False)) < 0)
    assert (
        len(jd.nn.attack_edges(model, pyg.data.Batch.from_data_list(batch[:1]), edge_flips=1)) == 1
    )


class OwnConv(gnn.GraphConv):
    pass


def hooked():
    layer = nn.Linear(2, 2)
    layer.register_forward_hook(lambda module, inputs, output: 2 * output)
    return layer


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (lambda: [nn.ReLU(), gnn.GATConv(2, 2)], r"layers\[1\] \(GATConv\): attention"),
        (lambda: gnn.GCN(2, 2, 2), r"\(GCN\).*degrees of both ends"),
        (lambda: gnn.GraphSAGE(2, 2, 2, aggr="max"), r"convs\[0\] \(SAGEConv\): aggr='max'"),
        (lambda: gnn.GIN(2, 2, 2, jk="max"), "jk='max'"),
        (lambda: gnn.GIN(2, 2, 2, norm="layer_norm"), "LayerNorm"),
        (lambda: gnn.GIN(2, 2, 2, dropout=0.5), r"call \.eval\(\)"),
        (lambda: gnn.MLP([2, 2, 2]), r"call \.eval\(\)"),
        (lambda: nn.BatchNorm1d(2, track_running_stats=False).eval(), "whole batch"),
        (lambda: gnn.SAGEConv(2, 2, normalize=True), "normalize=True"),
        (lambda: gnn.SAGEConv((2, 3), 2), "bipartite"),
        (lambda: gnn.SAGEConv(-1, 2), "lazy"),
        (lambda: [gnn.SAGEConv(2, 2), gnn.GraphConv(2, 2)], "differ in aggr"),
        (lambda: [nn.Linear(2, 3), gnn.GraphConv(2, 2)], "takes 2 channels"),
        (lambda: nn.ELU(alpha=2), "alpha=1"),
        (lambda: OwnConv(2, 2), r"\(OwnConv\).*no subclass"),
        (hooked, "forward hook"),
        (list, "no weights"),
    ],
)
def test_what_has_no_bound_is_refused_by_name(layers, message):
    with pytest.raises(ValueError, match=message):
        jd.nn.from_pyg(layers())


def test_weights_that_the_layers_would_ignore_are_refused():
    model = jd.nn.from_pyg(gnn.SAGEConv(COLUMNS, 2))
    with pytest.raises(ValueError, match="edge_weights=False"):
        model(example(np.random.default_rng(0), weighted=True)[1])


def test_the_guide_leads_from_a_model_to_the_plot(data_folder, tmp_path, monkeypatch):
    shutil.copytree(data_folder / "MUTAG", tmp_path / "data" / "MUTAG" / "raw")  # so no download
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in FENCED.findall(text_of(ROOT / "docs" / "guides" / "edge-flips.md")):
        if language == "py":
            exec(code, names)
    batch = pyg.data.Batch.from_data_list(names["test"])
    pooled = gnn.global_add_pool(their_states([names["layers"]], batch), batch.batch)
    assert names["proof"].predicted.tolist() == names["head"](pooled).argmax(dim=1).tolist()
    assert (tmp_path / "flips.png").read_bytes().startswith(b"\x89PNG")


def test_the_experiment_trains_and_imports_a_gin(data_folder, tmp_path, usual_promotion):
    from experiments import edge_flips

    edge_flips.main(["--quick", "--output", str(tmp_path), "--data", str(data_folder)])
    with (tmp_path / "flips.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["model"] == "pyg_gin"]
    assert [row["violations"] for row in rows] == ["0"] * 3
