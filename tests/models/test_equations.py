"""Each equation of the paper, against a calculation by hand or against torch's layer."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from pytest import approx  # noqa: PT013
from torch import tensor

from aeke.graph.incidence import build_incidence_in_memory
from aeke.graph.neighbourhoods import sample_neighbourhood
from aeke.graph.stored import Sets
from aeke.models import attributes, operators
from aeke.models.aeke import Aeke
from aeke.models.attention import AttentionLayer
from aeke.models.attributes import AttributeEncoder
from aeke.models.batch import Collator
from aeke.models.config import ModelConfig
from aeke.models.encoder import Concatenation, TripleLstm
from aeke.models.losses import compute_contrastive_loss, compute_margin_loss

# A path of three triples. Entity 0 has attributes 0 and 1, entity 1 has attribute 1.
TRIPLES = np.array([[0, 0, 1], [1, 1, 2], [2, 0, 3]])
ATTRIBUTES = Sets(np.array([0, 2, 3, 3, 3]), np.array([0, 1, 1], np.int32))
ENTITIES = tensor([[0.0, 0.0], [4.0, 4.0], [4.0, 5.0], [5.0, 6.0]])
RELATIONS = tensor([[1.0, 0.0], [0.0, 1.0]])  # so the triples' distances are 5, 0 and 1
MEMBERS = tensor([[0, 1, 2]])


def compute_sigmoid(x):
    return 1 / (1 + math.exp(-x))


@pytest.fixture(params=[True, False], ids=["embedding_bag", "gather, as on CUDA"])
def bag_implementation(request, monkeypatch):
    for module in (attributes, operators):
        monkeypatch.setattr(module, "supports_embedding_bag", lambda values: request.param)


def build_path_batch(confidence=(1, 1, 1), negatives=None):
    sample = sample_neighbourhood(
        build_incidence_in_memory(TRIPLES, 4), TRIPLES, range(3), [0] * 3, (4, 4)
    )
    return Collator(np.array(confidence, np.float32), ATTRIBUTES, 8)(sample, negatives)


def create_path_model(**settings):
    torch.manual_seed(0)
    model = Aeke(ModelConfig(dim=2, width=2, **settings), relation_count=2, attribute_count=2)
    model.relations.data = RELATIONS.clone()
    return model


def compute_path_views(model, batch):
    """p, x and z, layer by layer."""
    vectors = torch.cat([ENTITIES[batch.entities], RELATIONS])
    p = model.encoder(vectors, batch.nodes)
    q = model.attributes(RELATIONS, tensor([0, 1, 0]), batch.bags)
    log_confidence = batch.confidence.log()
    outer, inner = model.network.outer, model.network.inner
    x, z = (
        inner(outer(view, batch.second, log_confidence), batch.first, log_confidence)
        for view in (p, q)
    )
    return p, x, z


def test_eq_1_confidence_weights_the_hinge_and_gets_no_gradient():
    confidence = tensor([0.5, 1.0], requires_grad=True)
    positive = tensor([1.0, 2.0], requires_grad=True)
    negative, mask = tensor([[1.25, 9.0], [1.0, 0.0]]), tensor([[True, True], [True, False]])
    loss = compute_margin_loss(positive, negative, mask, confidence, margin=0.5)
    loss.backward()
    assert loss.item() == approx(0.5 * (0.25 + 0) + 1.0 * 1.5)
    assert confidence.grad is None
    assert positive.grad.tolist() == [0.5, 1.0]


def test_eq_2_draws_replace_the_head_the_relation_and_the_tail():
    # The first triple becomes (1, 0, 1), (0, 1, 1) and (0, 0, 0), at distances 1, 5 and 1.
    batch = build_path_batch((0.5, 1, 1), np.array([[1, 1, 0], [-1, -1, -1], [-1, -1, -1]]))
    model = create_path_model(losses=("embedding",), margin=1.0, embedding_weight=1.0)
    loss, _ = model(ENTITIES[batch.entities], batch, MEMBERS)
    assert loss.item() == approx(0.5 * ((1 + 5 - 1) + (1 + 5 - 5) + (1 + 5 - 1)))


@pytest.mark.parametrize("directions", [1, 2])
def test_eq_3_is_an_lstm_over_head_relation_and_tail(directions):
    torch.manual_seed(0)
    encoder, hidden = TripleLstm(5, 6, directions), 6 // directions
    reference = torch.nn.LSTM(5, hidden, bidirectional=directions == 2)
    for direction, suffix in enumerate(["l0", "l0_reverse"][:directions]):
        stored = {
            "weight_ih": encoder.input.weight.chunk(directions)[direction],
            "bias_ih": encoder.input.bias.chunk(directions)[direction],
            "weight_hh": encoder.recurrent[direction],
            "bias_hh": torch.zeros(4 * hidden),
        }
        for name, values in stored.items():
            input_gate, forget_gate, output_gate, candidate = values.chunk(4)
            getattr(reference, f"{name}_{suffix}").data = torch.cat(
                [input_gate, forget_gate, candidate / 2, output_gate]
            )
    vectors, nodes = torch.randn(7, 5), torch.randint(7, (3, 11))
    expected = reference(vectors[nodes])[0].transpose(0, 1).flatten(1)
    torch.testing.assert_close(encoder(vectors, nodes), expected)


def test_the_concatenation_ablation_concatenates_the_three_embeddings():
    output = Concatenation()(tensor([[1.0, 2], [3, 4], [5, 6]]), tensor([[2], [0], [1]]))
    assert output.tolist() == [[5, 6, 1, 2, 3, 4]]


@pytest.mark.usefixtures("bag_implementation")
def test_eq_4_to_6_attention_is_weighted_by_confidence():
    layer = AttentionLayer(1)
    layer.project.weight.data, layer.attend.weight.data = tensor([[2.0]]), tensor([[0.5], [1.0]])
    nodes, log_confidence = tensor([[1.0], [0.5], [-3.0]]), tensor([1, 0.25, 1]).log()
    # Wp is 2, 1 and -6. The logits are 0.5 * 2 + 1 = 2, and 0.2 * (0.5 * 2 - 6) = -1.
    near, far = 0.25 * math.exp(2), math.exp(-1)
    mixed = (near * 1 + far * -6) / (near + far)
    result = layer(nodes, tensor([[1, 2, -1], [-1, -1, -1]]), log_confidence)
    assert result.flatten().tolist() == approx([compute_sigmoid(mixed), compute_sigmoid(0)])


def test_the_mean_ablation_ignores_content_and_confidence():
    layer = AttentionLayer(1, uniform=True)
    layer.project.weight.data = tensor([[2.0]])
    result = layer(tensor([[1.0], [0.5], [-3.0]]), tensor([[1, 2, -1]]), tensor([1, 0.25, 1]).log())
    assert result.item() == approx(compute_sigmoid((1 - 6) / 2))


@pytest.mark.usefixtures("bag_implementation")
def test_eq_7_to_10_the_relation_picks_among_attributes():
    encoder = AttributeEncoder(attribute_count=2, dim=1, width=1)
    encoder.embeddings.data = tensor([[7.0], [1.0], [-1.0]])  # none, attribute 0, attribute 1
    encoder.embed.weight.data, encoder.embed.bias.data = tensor([[0.5]]), tensor([0.0])
    encoder.attend.weight.data = tensor([[3.0]])
    q = encoder(tensor([[2.0], [4.0]]), tensor([0, 1, 0]), build_path_batch().bags)
    first, second = math.exp(3 * math.tanh(1 + 0.5)), math.exp(3 * math.tanh(1 - 0.5))
    head = (first * 0.5 + second * -0.5) / (first + second)
    assert q.flatten().tolist() == approx([head, 1, -0.5, -0.5, 2, 3.5, 3.5, 1, 3.5])


def test_eq_12_and_13_contrast_within_a_micro_batch_and_leave_the_pair_out_of_the_sum():
    a = tensor([[1.0, 0], [0, 1], [0.6, 0.8], [1, 0]])
    b = tensor([[0.8, 0.6], [0, 1], [1, 0], [1, 0]])
    # a @ b.T among the first three is [[.8, 0, 1], [.6, 1, 0], [.96, .8, .6]]. The last is alone.
    terms = [(0.8, (0, 1)), (1, (0.6, 0)), (0.6, (0.96, 0.8))]
    expected = sum(
        -math.log(math.exp(own / 0.5) / sum(math.exp(other / 0.5) for other in others))
        for own, others in terms
    )
    loss = compute_contrastive_loss(a, b, tensor([[0, 1, 2], [3, -1, -1]]), temperature=0.5)
    assert loss.item() == approx(expected)


def test_eq_11_14_and_19_both_views_share_one_network_and_the_losses_add_up():
    batch = build_path_batch(negatives=np.array([[1], [-1], [-1]]))
    model = create_path_model(margin=1.0, embedding_weight=3.0, temperature=0.5)
    p, x, z = (torch.nn.functional.normalize(view) for view in compute_path_views(model, batch))
    contrast = compute_contrastive_loss(x, z, MEMBERS, 0.5) + compute_contrastive_loss(
        p, x, MEMBERS, 0.5
    )
    loss, _ = model(ENTITIES[batch.entities], batch, MEMBERS)
    assert loss.item() == approx(contrast.item() / 2 + 3 * (1 + 5 - 1), rel=1e-5)


def test_eq_15_to_18_a_worse_fit_gives_less_confidence():
    batch = build_path_batch((0.9, 0.5, 0.2))
    model = create_path_model(global_weight=2.0, attribute_weight=0.5)
    p, x, z = compute_path_views(model, batch)
    lt = [compute_sigmoid(-5), compute_sigmoid(0), compute_sigmoid(-1)]
    gt, at = torch.cosine_similarity(p, x).tolist(), torch.cosine_similarity(x, z).tolist()
    confidence = [compute_sigmoid(a + 2 * b + 0.5 * c) for a, b, c in zip(lt, gt, at, strict=True)]
    scores = model.compute_scores(ENTITIES[batch.entities], batch)
    for name, expected in {"lt": lt, "gt": gt, "at": at, "confidence": confidence}.items():
        assert scores[name].tolist() == approx(expected, abs=1e-6), name


def test_a_triple_two_hops_away_reaches_the_global_view():
    batch, model = build_path_batch(), create_path_model()
    entities = ENTITIES.clone().requires_grad_()
    vectors = torch.cat([entities[batch.entities], RELATIONS])
    view = model.network(
        model.encoder(vectors, batch.nodes), batch.first, batch.second, torch.zeros(3)
    )
    view[0].sum().backward()
    assert entities.grad[3].abs().sum() > 0  # entity 3 is only in the third triple


def test_without_attributes_there_is_no_at():
    model = Aeke(
        replace(create_path_model().config, attributes=False), relation_count=2, attribute_count=2
    )
    batch = build_path_batch()
    assert set(model.compute_scores(ENTITIES[batch.entities], batch)) == {"confidence", "lt", "gt"}
