"""Continue a previous version's model on the changed triples and a replay of the others."""

from dataclasses import dataclass

import numpy as np
import torch

from aeke.graph.changes import Changes
from aeke.graph.stored import StoredGraph
from aeke.store.manifest import Manifest
from aeke.training.checkpoints import State
from aeke.training.stored_model import select_prefix


@dataclass(frozen=True)
class WarmStart:
    previous: Manifest
    replay: float  # unchanged triples to train on, per changed one

    def get_changes(self, manifest: Manifest) -> Changes:
        return Changes(StoredGraph(manifest), StoredGraph(self.previous))

    def select_rows(self, manifest: Manifest, min_count: int, seed: int) -> np.ndarray:
        """Return the added rows, a sample of the rows of heavily edited entities, and the replay.

        The replay fills the result up to about `min_count` rows.
        """
        changes = self.get_changes(manifest)
        rng = np.random.default_rng([seed, manifest.parent])
        size = changes.graph.size
        nearby_rows = rng.permutation(changes.get_incident_rows(changes.renewed))
        rows = np.union1d(changes.added, nearby_rows[: len(changes.triples) + len(changes.renewed)])
        replay_count = min(max(int(self.replay * len(rows)), min_count - len(rows)), size)
        return np.union1d(rows, rng.choice(size, replay_count, replace=False))


def extend_dense_state(previous: State, model: torch.nn.Module) -> State:
    """Return `previous` in the shapes of `model`, whose values initialise the new rows."""
    state = {}
    for name, initial in model.state_dict().items():
        known = previous.get(f"model/{name}", initial[:0]).cpu()
        state[f"model/{name}"] = torch.cat([known, initial[len(known) :].cpu()])
        for key, moment in select_prefix(previous, f"optimiser/{name}/").items():
            if moment.dim():  # Adam's step count is a scalar
                moment = torch.cat([moment, moment.new_zeros(initial[len(moment) :].shape)])
            state[f"optimiser/{name}/{key}"] = moment
    return state
