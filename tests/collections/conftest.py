import pytest

from jaxdidm import _memory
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
