"""PyTorch Geometric's modules, read as the steps that their `forward` takes.

Classes are known by package and exact name, so torch is never imported, and a subclass, which may
compute something else, is refused.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np

from jaxdidm.nn._architectures import LeakyReLU
from jaxdidm.nn._messages import Function
from jaxdidm.nn._slopes import Affine, exact_gelu


class Convolution(NamedTuple):
    """`own @ state + neighbours @ aggregate`. A number stands for a multiple of the identity."""

    name: str
    own: Any
    neighbours: Any
    mean: bool
    incoming: bool
    weighted: bool
    projection: Affine | None = None  # neighbours send `relu(projection(state))`


class Jumps(NamedTuple):
    """Blocks in turn, then one affine map of all their outputs joined."""

    blocks: list[list["Part"]]
    last: Affine


Part: TypeAlias = Affine | Convolution | Jumps | Function

# By the lower-case name that torch's module and its function share.
_ACTIVATIONS: dict[str, Function] = {
    "elu": jax.nn.elu,
    "gelu": exact_gelu,
    "leaky_relu": jax.nn.leaky_relu,
    "relu": jax.nn.relu,
    "sigmoid": jax.nn.sigmoid,
    "silu": jax.nn.silu,
    "softplus": jax.nn.softplus,
    "tanh": jax.nn.tanh,
}
_ATTENTION = "attention has no bound in the distance"
_PROBABILITIES = "leave it out, which changes no class"
_REASONS = {
    **dict.fromkeys(("GAT", "GATConv", "GATv2Conv", "TransformerConv", "AGNNConv"), _ATTENTION),
    **dict.fromkeys(("GCN", "GCNConv"), "no DIDM divides by the degrees of both ends of an edge"),
    **dict.fromkeys(("Softmax", "LogSoftmax", "softmax", "log_softmax"), _PROBABILITIES),
}
_KNOWN = (
    "from_pyg takes PyTorch Geometric's GIN, GraphSAGE, GINConv, GraphConv and SAGEConv, linear "
    "layers, MLPs, common activations, batch norm and dropout, but no subclass of them; "
    "for a model of your own, list its modules in the order that it calls them"
)


def parts(module: Any, name: str) -> Iterator[Part]:
    """What a module, or a list of them, does to the nodes' states."""
    kind = _kind(module)
    if isinstance(module, list | tuple) or kind in ("torch.Sequential", "torch.ModuleList"):
        _require_no_hooks(module, name)
        for index, child in enumerate(module):
            yield from parts(child, f"{name}[{index}]")
        return
    if kind in ("torch.Linear", "torch.ParametrizedLinear", "torch_geometric.Linear"):
        yield _linear(module, name)
        return
    _require_no_hooks(module, name)
    match kind:
        case "torch_geometric.GIN" | "torch_geometric.GraphSAGE":
            yield from _network(module, name)
        case "torch_geometric.GINConv":
            yield _convolution(module, name, 1 + _array(module.eps, name).item(), 1.0)
            yield from parts(module.nn, f"{name}.nn")
        case "torch_geometric.GraphConv":
            own = _linear(module.lin_root, f"{name}.lin_root")
            sent = _linear(module.lin_rel, f"{name}.lin_rel")
            yield _convolution(module, name, own.weight, sent.weight)._replace(weighted=True)
            yield Affine(np.eye(len(sent.bias)), sent.bias)
        case "torch_geometric.SAGEConv":
            yield from _sage(module, name)
        case "torch_geometric.MLP":
            yield from _mlp(module, name)
        case "torch_geometric.BatchNorm":
            yield from parts(module.module, name)
        case "torch.BatchNorm1d":
            yield _batch_norm(module, name)
        case "torch.Dropout" | "torch.AlphaDropout":
            _require_evaluation(module, name, module.p > 0)
        case "torch.Identity":
            pass
        case _:
            yield _activation(module, name)


def _network(model: Any, name: str) -> Iterator[Part]:
    if model.jk_mode not in (None, "last", "cat"):
        raise _refusal(model, name, f'jk={model.jk_mode!r} is not linear; "last" and "cat" are')
    blocks: list[list[Part]] = []
    for index, (conv, norm) in enumerate(zip(model.convs, model.norms, strict=True)):
        block = [*parts(conv, f"{name}.convs[{index}]")]
        if index < model.num_layers - 1 or model.jk_mode is not None:
            block += _norm_and_activation(model, norm, name, index)
            block += parts(model.dropout, f"{name}.dropout")
        blocks.append(block)
    last = [] if model.jk_mode is None else [_linear(model.lin, f"{name}.lin")]
    if model.jk_mode == "cat":
        yield Jumps(blocks, *last)
    else:
        yield from itertools.chain(*blocks, last)


def _mlp(mlp: Any, name: str) -> Iterator[Part]:
    _require_evaluation(mlp, name, any(mlp.dropout))
    for index, linear in enumerate(mlp.lins):
        yield from parts(linear, f"{name}.lins[{index}]")
        if index < len(mlp.norms):
            yield from _norm_and_activation(mlp, mlp.norms[index], name, index)


def _norm_and_activation(owner: Any, norm: Any, name: str, index: int) -> list[Part]:
    normed = [*parts(norm, f"{name}.norms[{index}]")]
    activated = [] if owner.act is None else [*parts(owner.act, f"{name}.act")]
    return activated + normed if owner.act_first else normed + activated


def _sage(conv: Any, name: str) -> Iterator[Part]:
    if conv.normalize:
        raise _refusal(conv, name, "normalize=True has no bounded slope near 0")
    sent = _linear(conv.lin_l, f"{name}.lin_l")
    own = _linear(conv.lin_r, f"{name}.lin_r").weight if conv.root_weight else 0 * sent.weight
    projection = _linear(conv.lin, f"{name}.lin") if conv.project else None
    yield _convolution(conv, name, own, sent.weight)._replace(projection=projection)
    yield Affine(np.eye(len(sent.bias)), sent.bias)


def _convolution(conv: Any, name: str, own: Any, neighbours: Any) -> Convolution:
    kind = _kind(conv.aggr_module)
    if kind not in ("torch_geometric.SumAggregation", "torch_geometric.MeanAggregation"):
        raise _refusal(conv, name, f"aggr={conv.aggr!r} has no bound; sum and mean have")
    if conv.explain:
        raise _refusal(conv, name, "an explainer's mask is on its edges")
    if np.shape(own) != np.shape(neighbours):
        raise _refusal(conv, name, "it is bipartite, with two sizes of input")
    mean, incoming = kind.endswith("MeanAggregation"), conv.flow == "source_to_target"
    return Convolution(name, own, neighbours, mean, incoming, weighted=False)


def _linear(linear: Any, name: str) -> Affine:
    if _kind(linear.weight) == "torch.UninitializedParameter":
        raise _refusal(linear, name, "it is lazy and has no weights yet; run the model once")
    _require_no_hooks(linear, name)
    weight = _array(linear.weight, name)
    bias = np.zeros(len(weight)) if linear.bias is None else _array(linear.bias, name)
    return Affine(weight, bias)


def _batch_norm(norm: Any, name: str) -> Affine:
    if norm.running_var is None:
        raise _refusal(norm, name, "without running statistics it depends on the whole batch")
    _require_evaluation(norm, name, True)
    scale = 1 / np.sqrt(_array(norm.running_var, name) + norm.eps)
    scale *= 1.0 if norm.weight is None else _array(norm.weight, name)
    shift = 0.0 if norm.bias is None else _array(norm.bias, name)
    return Affine(np.diag(scale), shift - scale * _array(norm.running_mean, name))


def _activation(module: Any, name: str) -> Function:
    package, _, short = _kind(module).lower().partition(".")
    if package == "torch":
        if short == "leakyrelu":
            return LeakyReLU(float(module.negative_slope))
        if short == "prelu" and getattr(module, "num_parameters", None) == 1:
            return LeakyReLU(_array(module.weight, name).item())
        if getattr(module, "approximate", "none") == "tanh":
            return jax.nn.gelu
        # Above the usual threshold, torch's softplus is within 3e-9 of the true one.
        for option, usual in (("alpha", 1), ("beta", 1), ("threshold", 20), ("num_parameters", 1)):
            if short in (*_ACTIVATIONS, "prelu") and getattr(module, option, usual) != usual:
                raise _refusal(module, name, f"only {option}={usual} is supported")
        if short in _ACTIVATIONS:
            return _ACTIVATIONS[short]
    raise _refusal(module, name, _REASONS.get(_kind(module).partition(".")[2], _KNOWN))


def _require_evaluation(module: Any, name: str, matters: bool) -> None:
    if matters and module.training:
        raise _refusal(module, name, "it is in training mode; call .eval() first")


def _require_no_hooks(module: Any, name: str) -> None:
    for attribute, hooks in getattr(module, "__dict__", {}).items():
        if attribute.endswith(("_forward_hooks", "_forward_pre_hooks")) and hooks:
            raise _refusal(module, name, "it has a forward hook, which may change its output")


def _array(tensor: Any, name: str) -> np.ndarray:
    values = np.array(tensor.detach().cpu().double().numpy())
    if not np.isfinite(values).all():
        raise ValueError(f"cannot import {name}: its weights are not finite")
    return values


def _kind(given: Any) -> str:
    """The package and name of a function, or of an object's class: "torch.ReLU"."""
    named = given if hasattr(given, "__name__") and not isinstance(given, type) else type(given)
    return f"{(getattr(named, '__module__', None) or '').partition('.')[0]}.{named.__name__}"


def _refusal(module: Any, name: str, reason: str) -> ValueError:
    return ValueError(f"cannot import {name} ({_kind(module).partition('.')[2]}): {reason}")
