import dataclasses
import json

import numpy as np
import pytest

import jaxdidm as jd
from jaxdidm._metrics.learned_cost import LearnedCost
from jaxdidm._metrics.saved import as_record, from_record, needs_code

METRICS = [
    jd.DIDM(),
    jd.DIDM(1, 1 / 3, True, level_weights=np.array([0.1, 2]), edge_features=True),
    jd.DIDM(cost=LearnedCost([0.1, 1 / 3])),
    jd.TreeMover(2, [0.5, 2]),
    jd.WL(3, 0.2),
    jd.Boker(4),
    jd.Prokhorov(1),
]


@pytest.mark.parametrize("metric", METRICS)
def test_a_record_survives_json(metric):
    record = json.loads(json.dumps(as_record(metric)))
    assert record == as_record(metric) and not needs_code(record)
    assert from_record(record) == metric


def test_users_code_is_marked_and_never_rebuilt():
    @dataclasses.dataclass(frozen=True)
    class DIDM(jd.DIDM):
        pass

    for metric in (DIDM(), jd.DIDM(cost=lambda x, y: abs(x - y).sum())):
        record = json.loads(json.dumps(as_record(metric)))
        assert needs_code(record) and record["depth"] == 2
        with pytest.raises(ValueError, match="code of your own"):
            from_record(record)
