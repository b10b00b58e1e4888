import pytest

import aeke
from tests.graphs import generate_world, get_named_triples

ROWS = generate_world(200)


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("kind", ["slot", "uniform+reversed", "mixed"])
def test_errors_are_the_requested_fraction_and_are_not_in_the_input(kind, replace):
    triples, errors, sources = map(
        get_named_triples, aeke.corrupt(ROWS, kind=kind, replace=replace)
    )
    assert len(errors) == len(set(errors)) == len(set(sources)) == round(0.05 * len(triples))
    assert set(sources) <= set(ROWS)
    assert not set(errors) & set(ROWS)
    assert sorted(triples) == sorted(set(ROWS) - set(sources if replace else ()) | set(errors))


def test_the_same_seed_plants_the_same_errors_in_any_order_of_rows():
    assert aeke.corrupt(ROWS, seed=3) == aeke.corrupt(ROWS[::-1], seed=3)
    assert aeke.corrupt(ROWS, seed=3) != aeke.corrupt(ROWS, seed=4)


def test_a_kind_that_the_graph_does_not_admit_is_an_input_error():
    with pytest.raises(aeke.InputError, match="'relation': only 0 of 1"):
        aeke.corrupt([("a", "r", "b")], kind="relation")
