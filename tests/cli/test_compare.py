import json
from pathlib import Path

import pytest

import jaxdidm as jd
from tests.io.files import chain, write_lines


@pytest.fixture
def files(run):
    """Each file has a label that the other lacks, and the first graph of both is the same."""
    real = ["CC", "CCC", "CCCC", "CCCCC", "CCCCCN"]
    generated = ["CC", "OO", "OO", "OOO", "OOOO", "OOOOO"]
    for name, words in (("real", real), ("generated", generated)):
        write_lines(Path(f"{name}.jsonl"), *(chain(word, name=f"${word}^$") for word in words))
    return ["real.jsonl", "generated.jsonl"]


def test_the_report_the_json_and_the_figure_agree_with_the_library(run, files):
    result = run("compare real.jsonl generated.jsonl --depth 1 --seed 3 -o c.json --plot c.svg")
    real, generated = jd.io.read_together(files)
    found = jd.sets.compare(real.graphs, generated.graphs, metric=jd.DIDM(1), seed=3)
    stored = json.loads(Path("c.json").read_text())
    assert result.status == 0 and result.facts["features"] == "labels (3 columns)"
    assert result.facts["verdict"].startswith(f"the sets differ (p = {found.p_value:.3g}")
    assert result.facts["novelty"].startswith("83.3%")
    assert (stored["format_version"], stored["settings"]["seed"]) == (1, 3)
    for name in ("statistic", "p_value", "precision", "recall", "uniqueness", "novelty"):
        assert stored[name] == getattr(found, name)
    gaps = jd.pairwise(real.graphs, generated.graphs, metric=jd.DIDM(1)).value.min(axis=0)
    furthest = stored["generated"]["furthest"]
    assert [one["gap"] for one in furthest] == pytest.approx(sorted(gaps, reverse=True))
    assert furthest[-1] == {"index": 0, "name": "$CC^$", "gap": 0}
    name = generated.names[gaps.argmax()]
    assert result.facts["furthest generated"].startswith(name)
    assert f"G1: {name}" in Path("c.svg").read_text()


def test_copies_and_samples(run, files):
    facts = run("compare real.jsonl real.jsonl --features structure").facts
    assert facts["verdict"] == "no difference was found (p = 1, energy distance 0)"
    assert facts["novelty"].startswith("0.0%") and facts["furthest real"].startswith("none")
    facts = run("compare real.jsonl real.jsonl --sample-size 2").facts
    assert facts["real"] == "5 graphs, of which 2 were sampled"
    assert facts["novelty"].startswith("0.0%")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "required: GENERATED"),
        ("one.jsonl", "one.jsonl has 1 graph; a set needs two"),
        ("pair.jsonl -o c.csv", "must end in .json"),
        ("pair.jsonl --permutations 0", "--permutations must be"),
    ],
)
def test_refusals(run, arguments, message):
    write_lines(Path("one.jsonl"), chain("CC"))
    result = run(f"compare pair.jsonl {arguments}")
    assert result.status and not result.out and message in result.err


def test_the_figure_of_samples_shows_the_right_graphs():
    paths = [jd.Graph.from_edges([(x, x + 1) for x in range(n)]) for n in range(1, 11)]
    real, generated = paths[:4], paths[4:]
    found = jd.sets.compare(real, generated, sample_size=3)
    figure = jd.plot.comparison(real, jd.stack(generated), found)
    assert len(figure.axes[0].collections[0].get_offsets()) == 6
    position = found.generated_sample[found.generated_gaps.argmax()]
    assert figure.axes[4].get_title().startswith(f"G1: {position}\n")
    assert len(figure.axes[4].collections[1].get_offsets()) == generated[position].num_nodes
    with pytest.raises(ValueError, match="real has 2 graphs, fewer than were compared"):
        jd.plot.comparison(real[:2], generated, found)
    with pytest.raises(ValueError, match="generated has 6 graphs but 1 names"):
        jd.plot.comparison(real, generated, found, generated_names=["a"])


def test_labels_still_colour_the_nodes_beside_structure_columns(tmp_path):
    write_lines(tmp_path / "chains.jsonl", *(chain("C" * size + "O") for size in range(2, 8)))
    graphs = jd.io.read(tmp_path / "chains.jsonl", features="structure").graphs
    real, generated = graphs[:3], graphs[3:]
    figure = jd.plot.comparison(real, generated, jd.sets.compare(real, generated))
    *carbons, oxygen = map(tuple, figure.axes[4].collections[1].get_facecolors())
    assert len(set(carbons)) == 1 and oxygen not in carbons
