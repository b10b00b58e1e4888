import numpy as np

from aeke.graph.corruptions import draw_errors
from aeke.graph.domains import label_domains
from aeke.graph.incidence import build_incidence_in_memory
from aeke.graph.pool import SourcePool
from tests.graphs import generate_random_ids


def test_replacements_stay_within_domains_that_a_few_triples_join():
    copies = [
        generate_random_ids(3000, 200, 3, seed) + seed * np.array([200, 0, 200])
        for seed in range(4)
    ]
    bridges = np.array([[5, 0, 205], [206, 1, 407], [408, 2, 609]])
    graph = build_incidence_in_memory(np.vstack([*copies, bridges]), 800)
    rng = np.random.default_rng(0)
    pool = SourcePool.from_graph(graph, rng)

    def get_crossing_share(pool):
        errors, _ = draw_errors(pool, graph, "slot", 2000, rng)
        return np.mean(errors[:, 0] // 200 != errors[:, 2] // 200)

    assert get_crossing_share(pool) > 0.7
    assert get_crossing_share(pool.restrict_to_domains(label_domains(graph, rng))) < 0.01
