"""Wait for Ray tasks, and stop waiting when Ray marks their node as dead.

Ray fails a task only when its connection closes. If the node lost its power or its link, that takes
the six minutes of gRPC's keepalive timeout. Actors need none of this: they die with their node.
"""

from collections.abc import Collection

import ray
from ray.exceptions import NodeDiedError

NODE_CHECK_INTERVAL_SECONDS = 2.0


def list_live_node_ids() -> set[str]:
    return {record["NodeID"] for record in ray.nodes() if record["Alive"]}


def wait_for_first_task(tasks: list[ray.ObjectRef], node_ids: Collection[str]) -> ray.ObjectRef:
    """Return one of `tasks` that has ended. Raise NodeDiedError if any of `node_ids` dies first."""
    while not (finished_tasks := ray.wait(tasks, timeout=NODE_CHECK_INTERVAL_SECONDS)[0]):
        if dead_ids := set(node_ids) - list_live_node_ids():
            raise NodeDiedError(f"Ray marked the node {min(dead_ids)} as dead.")
    return finished_tasks[0]
