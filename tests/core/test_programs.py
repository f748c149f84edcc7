"""What the lowered and compiled Sinkhorn programs hold. No CPU run could show these."""

import functools
import re

import jax
import numpy as np
import pytest

import jaxdidm as jd
from tests.core.helpers import generic, padded

CALLBACK = r"custom_call @\w*callback|stablehlo\.(send|recv|outfeed)"
SOLVERS = {"rtol": jd.Sinkhorn(), "epsilon": jd.Sinkhorn(epsilon=0.1)}


def value_and_gradient(solver, depth=1):
    def value(g, h):
        return jd.distance(g, h, metric=jd.DIDM(depth), solver=solver)

    return jax.jit(jax.value_and_grad(value, allow_int=True))


@functools.cache
def exported(mode, layout):
    g = padded(generic(0, 5), layout)

    @jax.jit
    def program(g, h):
        value, slopes = value_and_gradient(SOLVERS[mode])(g, h)
        return value, [leaf for leaf in jax.tree.leaves(slopes) if leaf.dtype == value.dtype]

    return jax.export.export(program, platforms=["cuda", "tpu"])(g, g)


@pytest.mark.parametrize("mode", SOLVERS)
def test_it_lowers_for_accelerators_without_a_callback(mode, layout):
    program = exported(mode, layout)
    assert program.platforms == ("cuda", "tpu")
    assert "stablehlo.while" in program.mlir_module()
    assert not re.search(CALLBACK, program.mlir_module())
    assert "f64" not in program.mlir_module()


def test_the_search_for_callbacks_finds_those_of_the_exact_solver():
    g = padded(generic(0, 5), "dense")
    text = value_and_gradient(jd.Exact()).lower(g, g).as_text()
    assert re.search(CALLBACK, text)


@pytest.mark.parametrize("mode", SOLVERS)
def test_every_matrix_product_has_full_precision(mode, layout):
    lines = exported(mode, layout).mlir_module().splitlines()
    products = [line for line in lines if re.search(r"stablehlo\.(dot|convolution)", line)]
    assert products or layout == "sparse"
    assert [line for line in products if "precision = [HIGHEST, HIGHEST]" not in line] == []


def bytes_needed(solver, size, depth):
    g = jd.Graph.from_dense(np.ones((size, size)), np.ones((size, 8)))
    memory = jax.jit(value_and_gradient(solver, depth)).lower(g, g).compile().memory_analysis()
    return memory.temp_size_in_bytes + memory.argument_size_in_bytes + memory.output_size_in_bytes


def test_512_dense_nodes_and_their_gradient_fit_in_4_gib():
    assert bytes_needed(jd.Sinkhorn(), 512, depth=2) <= 4 * 2**30


def test_backward_memory_does_not_grow_with_the_steps():
    few, many = (bytes_needed(jd.Sinkhorn(max_steps=steps), 8, depth=1) for steps in (50, 5000))
    assert few == many
