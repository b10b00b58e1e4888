import numpy as np
import pytest
import torch

from aeke.models.scoring.table import FUNCTIONS
from aeke.models.typed import ExplicitTypes, TypeE


@pytest.mark.parametrize("name", ["complex", "conve"])
def test_a_score_is_the_base_function_s_times_the_answer_s_type_gate(name):
    torch.manual_seed(0)
    base = FUNCTIONS[name](3, 8)
    model = TypeE(base, 4, ExplicitTypes(np.array([3, 4]), np.array([0, 0, 1, 2, 0, 0])))
    vectors = torch.randn(2, 12)
    forward = model.relations[1, :12]  # asks for the tail of relation 1, whose range is type 2

    base_score = base.score_pairs(base.combine(vectors[:1, :8], forward[None, :8]), vectors[1, :8])
    implicit = vectors[1, 8:] @ forward[8:]
    explicit = model.entity_types.weight[4] @ model.answer_types.weight[2]
    expected = base_score.exp() * torch.sigmoid(implicit + explicit)

    head, tail = model.extend_entities(vectors, torch.arange(2))[:, None]
    query = model.combine(head, model.extend_relations(model.relations, torch.arange(3))[1:2, :16])
    for score in (model.score_pairs(query, tail), model.score_all(query, tail)):
        assert score.exp().item() == pytest.approx(expected.item(), 1e-4)
