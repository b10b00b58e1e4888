"""Settings that make a test's audit cheap."""

from aeke.evidence.config import PROBE_NAMES, FusionConfig
from aeke.evidence.kinds import GROUP_KINDS


def build_local_config(steps, sample=FusionConfig.sample, **sections):
    """Return a config with the local view alone. The global views take 80% of a training step."""
    probes = [name for name in PROBE_NAMES if name not in GROUP_KINDS]
    return {
        "fusion": {"networks": 1, "steps": steps, "sample": sample, "probes": probes},
        **sections,
    }
