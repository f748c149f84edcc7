import collections
import json
import runpy

import networkx as nx

from tests.io.files import AMINO_ACIDS

# The molecular formula without hydrogen, and the sizes of the rings.
CHEMISTRY = {
    "alanine": ("C3 N1 O2", []),
    "arginine": ("C6 N4 O2", []),
    "asparagine": ("C4 N2 O3", []),
    "aspartic acid": ("C4 N1 O4", []),
    "cysteine": ("C3 N1 O2 S1", []),
    "glutamic acid": ("C5 N1 O4", []),
    "glutamine": ("C5 N2 O3", []),
    "glycine": ("C2 N1 O2", []),
    "histidine": ("C6 N3 O2", [5]),
    "isoleucine": ("C6 N1 O2", []),
    "leucine": ("C6 N1 O2", []),
    "lysine": ("C6 N2 O2", []),
    "methionine": ("C5 N1 O2 S1", []),
    "phenylalanine": ("C9 N1 O2", [6]),
    "proline": ("C5 N1 O2", [5]),
    "serine": ("C3 N1 O3", []),
    "threonine": ("C4 N1 O3", []),
    "tryptophan": ("C11 N2 O2", [5, 6]),
    "tyrosine": ("C9 N1 O3", [6]),
    "valine": ("C5 N1 O2", []),
}


def test_formulas_and_rings():
    found = {}
    for line in AMINO_ACIDS.read_text().splitlines():
        graph = nx.node_link_graph(json.loads(line), multigraph=False, edges="edges")
        assert nx.is_connected(graph)
        atoms = collections.Counter(label for _, label in graph.nodes(data="label"))
        formula = " ".join(f"{element}{count}" for element, count in sorted(atoms.items()))
        found[graph.name] = formula, sorted(map(len, nx.minimum_cycle_basis(graph)))
    assert found == CHEMISTRY


def test_the_demo_pairs_close_relatives(capsys):
    runpy.run_path(str(AMINO_ACIDS.with_name("nearest_amino_acids.py")), run_name="__main__")
    nearest = {x[:16].strip(): x[16:32].strip() for x in capsys.readouterr().out.splitlines()}
    assert nearest.keys() >= CHEMISTRY.keys()
    assert nearest["leucine"] == "isoleucine"
    assert nearest["aspartic acid"] == "glutamic acid"
    assert nearest["tyrosine"] == "phenylalanine"
