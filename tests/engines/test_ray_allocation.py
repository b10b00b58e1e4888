import pytest

from aeke.engines.ray_allocation import WorkerAllocation, plan_allocation, should_use_gpus
from aeke.engines.ray_nodes import Node


@pytest.mark.parametrize(
    ("nodes", "worker_count", "expected"),
    [
        ([Node(8, 0)], 2, (2, 4, False)),
        ([Node(8, 0)], 3, (3, 2, False)),
        ([Node(6, 0), Node(6, 0)], 3, (3, 3, False)),  # 4 CPUs each would not fit
        ([Node(16, 0), Node(16, 0)], None, (2, 16, False)),
        ([Node(64, 0), Node(63, 0), Node(2, 0)], None, (2, 63, False)),
        ([Node(64, 0), Node(48, 4), Node(48, 4)], None, (8, 12, True)),
        ([Node(64, 0), Node(48, 4)], 2, (2, 24, True)),
        ([Node(128, 1)], None, (1, 128, True)),
        ([*[Node(64, 0)] * 4, Node(4, 1)], None, (4, 64, False)),
    ],
)
def test_the_allocation_maximizes_capacity(nodes, worker_count, expected):
    allocation = plan_allocation(nodes, worker_count, should_use_gpus(nodes))
    assert allocation == WorkerAllocation(*expected)


@pytest.mark.parametrize("nodes", [[], [Node(0, 0)], [Node(2, 0)], [Node(32, 2)]])
def test_there_is_no_allocation_if_the_workers_do_not_fit(nodes):
    assert plan_allocation(nodes, 3, should_use_gpus(nodes)) is None
