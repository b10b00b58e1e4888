"""Detection quality on the demo's graph of GeoNames cities, with the default detector.

Only `aeke.audit` and `scores()` are called. Errors are planted and graded here, so a change to the
product's own corruptions or metrics cannot move the result.
"""

import random
import runpy
from collections import defaultdict
from pathlib import Path
from statistics import mean

import pytest

import aeke
from tests.graphs import get_named_triples

DEMO_PATH = Path(__file__).parents[2] / "examples/demo.py"
SEEDS = (0, 1, 2)
ERRORS_PER_KIND = 300  # of about 21,000 triples


def plant_errors(triples, seed):
    """Replace triples by errors of two kinds. Return the new graph, and the errors by kind.

    A `same_relation` error takes its head or tail from any other triple of the relation. A
    `same_country` error moves a city to another region or time zone of its own country.
    """
    rng, true_triples = random.Random(seed), sorted(set(triples))
    countries = {head: tail for head, relation, tail in true_triples if relation == "in_country"}
    by_relation, by_country = defaultdict(list), defaultdict(list)
    for triple in true_triples:
        by_relation[triple[1]].append(triple)
        by_country[triple[1], countries.get(triple[0])].append(triple)

    def corrupt_within_relation(head, relation, tail):
        other_head, _, other_tail = rng.choice(by_relation[relation])
        return rng.choice([(other_head, relation, tail), (head, relation, other_tail)])

    def corrupt_within_country(head, relation, tail):
        if head not in countries:
            return head, relation, tail
        return head, relation, rng.choice(by_country[relation, countries[head]])[2]

    originals = iter(rng.sample(true_triples, len(true_triples)))
    graph, known, errors = set(true_triples), set(true_triples), defaultdict(set)
    corruptions = {"same_relation": corrupt_within_relation, "same_country": corrupt_within_country}
    for kind, corrupt_triple in corruptions.items():
        while len(errors[kind]) < ERRORS_PER_KIND:
            original = next(originals)
            if (error := corrupt_triple(*original)) not in known:
                graph.remove(original)
                for triple_set in (graph, known, errors[kind]):
                    triple_set.add(error)
    return sorted(graph), errors


def measure_detection(triples, attributes, seed, output_directory):
    graph, errors_by_kind = plant_errors(triples, seed)
    # Without embeddings and repairs, the scores are still those of the default settings.
    options = {"epochs": 0, "config": {"repairs": False}}
    result = aeke.audit(graph, output_directory, attributes=attributes, seed=seed, **options)
    scores, errors = result.scores(), set().union(*errors_by_kind.values())
    assert sorted(get_named_triples(scores)) == graph
    least_trusted = set(get_named_triples(scores.sort_by("confidence")[: len(errors)]))
    flagged = set(get_named_triples(scores.filter(scores["flagged"])))
    return {
        "precision_at_error_count": len(least_trusted & errors) / len(errors),
        "flag_precision": len(flagged & errors) / max(len(flagged), 1),
        "same_relation_flag_recall": len(flagged & errors_by_kind["same_relation"])
        / ERRORS_PER_KIND,
    }


@pytest.fixture(scope="module")
def metrics_by_seed(tmp_path_factory):
    triples, attributes = runpy.run_path(str(DEMO_PATH))["build_geography"]()
    return [
        measure_detection(triples, attributes, seed, tmp_path_factory.mktemp("demo"))
        for seed in SEEDS
    ]


# The comments give 0.2.0's mean.
@pytest.mark.parametrize(
    ("metric", "minimum"),
    [
        ("precision_at_error_count", 0.70),  # 0.724
        ("flag_precision", 0.97),  # 0.999
        ("same_relation_flag_recall", 0.93),  # 0.929
    ],
)
def test_the_mean_over_seeds_reaches_its_minimum(metrics_by_seed, metric, minimum):
    values = [metrics[metric] for metrics in metrics_by_seed]
    assert mean(values) >= minimum, values
