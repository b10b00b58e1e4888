"""Every feature group, by its name in `[fusion] signals`."""

from aeke.features.cardinality import CARDINALITY
from aeke.features.closeness import CLOSENESS
from aeke.features.names import NAME_SIMILARITY
from aeke.features.paths import PATH_PATTERNS
from aeke.features.peers import PEERS
from aeke.features.roles import ROLES
from aeke.features.rules import RULES
from aeke.features.siblings import SIBLINGS
from aeke.features.traits import TRAITS
from aeke.features.values import VALUES

FEATURE_GROUPS = {
    "cardinality": CARDINALITY,
    "roles": ROLES,
    "peers": PEERS,
    "siblings": SIBLINGS,
    "paths": PATH_PATTERNS,
    "closeness": CLOSENESS,
    "traits": TRAITS,
    "values": VALUES,
    "names": NAME_SIMILARITY,
    "ontology": RULES,
}
