import pytest

from jaxdidm import _memory
from jaxdidm._collections import rung, search
from jaxdidm._collections.tiles import Recipe


@pytest.fixture
def solved(monkeypatch):
    """The tiles that this process solves, as pairs of block numbers."""
    places, solve = [], Recipe.solve

    def recording(recipe, tile, workers):
        places.append((tile.rows.number, tile.columns.number))
        return solve(recipe, tile, workers)

    monkeypatch.setattr(Recipe, "solve", recording)
    return places


@pytest.fixture
def machine_of(monkeypatch):
    """Pretends that the machine has this many bytes of memory."""
    return lambda size: monkeypatch.setattr(_memory, "host_memory", lambda: size)


@pytest.fixture(params=["chosen", "bounds"])
def each_way(request, monkeypatch):
    """Sets as small as the tests' would be searched through their matrix."""
    if request.param == "bounds":
        monkeypatch.setattr(search, "_FEWEST_PAIRS", 0)
        monkeypatch.setattr(search, "_MOST_EFFORT", 1e9)
        monkeypatch.setattr(rung, "_SAMPLE", 2)
        monkeypatch.setattr(rung, "_SHIFTED_FROM", 4)
