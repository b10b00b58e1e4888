"""The log odds that each entity is a placeholder, a reference or a misplaced literal.

No feature suffices alone: `tenor` is a common noun too. But the other voice types are common nouns,
while the other filming locations, unlike `city`, are proper names.
"""

import numpy as np
from scipy.special import expit

from aeke.evidence.entities.features import (
    COMMON,
    FORMS,
    LITERAL,
    NEUTRAL_PEER_SHARE,
    PROPER,
    REFERENCE,
    SYMBOL,
    PlaceholderFeatures,
)

# The logit of a name in one triple, without other features, in a graph with many placeholders.
BASE_LOGITS = {COMMON: -1.5, REFERENCE: 1.5, LITERAL: -2.5, SYMBOL: 3.0}
DEFAULT_BASE_LOGIT = -5.5
# Per unit of the share of proper names among its peers, beyond the neutral share.
PEER_WEIGHT = 8.0
NAME_OVERLAP_WEIGHT, SCHEMA_NAME_WEIGHT = 5.0, 1.5
ROLE_COUNT_WEIGHT, MAX_ROLE_COUNT = 0.6, 12  # per log of the count
# Per log of the count of passages that do not state it, and of those that do.
UNSTATED_WEIGHT, STATED_WEIGHT = 1.0, -0.8
SPELLING_PENALTY, MAX_DEGREE_RATIO = 1.5, 1.5  # between a capitalized name and its lower case
MIN_CERTAIN_LOGIT = 3.0
# In a graph where fewer ends than this are certain placeholders, all odds fall with the square of
# the ratio: in a curated graph, `It` is a novel and `She` a language.
TYPICAL_PLACEHOLDER_SHARE = 0.03


def compute_entity_logits(
    features: PlaceholderFeatures, passage_totals: np.ndarray | None
) -> np.ndarray:
    """`passage_totals` is (entities, 2): the passages cited, and those that state the entity."""
    forms = features.forms
    base_logits = np.array([BASE_LOGITS.get(form, DEFAULT_BASE_LOGIT) for form in FORMS])
    is_common = forms == COMMON
    peer_terms = PEER_WEIGHT * (features.proper_peer_shares - NEUTRAL_PEER_SHARE)
    logits = (
        base_logits[forms]
        + np.where(is_common | np.isin(forms, (LITERAL, REFERENCE)), peer_terms, 0)
        + NAME_OVERLAP_WEIGHT * features.name_overlap_shares
        + SCHEMA_NAME_WEIGHT * features.is_schema_name
        + ROLE_COUNT_WEIGHT
        * np.log(features.role_counts.clip(1, MAX_ROLE_COUNT))
        * (forms != LITERAL)
    )
    if passage_totals is not None:
        logits += _compute_text_terms(features, *passage_totals.T)
    logits[features.degrees == 0] = -np.inf
    logits = _pool_spellings(features, logits)
    is_certain = logits >= MIN_CERTAIN_LOGIT
    share = (features.degrees @ (expit(logits) * is_certain) + 1) / features.degrees.sum()
    return logits + 2 * min(np.log(share / TYPICAL_PLACEHOLDER_SHARE), 0)


def _pool_spellings(features: PlaceholderFeatures, logits: np.ndarray) -> np.ndarray:
    """Pool the logits of case variants: `Unknown` takes `unknown`'s, a rare `paris` `Paris`'s."""
    is_common, is_proper = (
        features.forms == COMMON,
        (features.forms == PROPER) & (features.degrees > 0),
    )

    def get_group_maxima(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
        maxima = np.full(len(values), -np.inf)
        np.maximum.at(maxima, features.spellings[mask], values[mask])
        return maxima[features.spellings]

    is_stray = get_group_maxima(features.degrees, is_proper) > MAX_DEGREE_RATIO * features.degrees
    proper_logits = get_group_maxima(logits, is_proper)
    logits = np.where(is_common & is_stray, np.minimum(logits, proper_logits), logits)
    common_logits = get_group_maxima(logits, is_common) - SPELLING_PENALTY
    return np.where(is_proper, np.maximum(logits, common_logits), logits)


def _compute_text_terms(
    features: PlaceholderFeatures, cited: np.ndarray, stated: np.ndarray
) -> np.ndarray:
    """Return each entity's logit term from the counts of passages that state it and do not."""
    unstated_shares = 1 - stated / np.maximum(cited, 1)
    is_common = features.forms == COMMON
    # A text often omits its topic's name, so only a tail that is never stated is penalised.
    doubt = np.where(is_common, unstated_shares, (stated < 1) * (1 - features.head_shares) / 2)
    terms = np.log1p(cited) * (UNSTATED_WEIGHT * doubt + STATED_WEIGHT * (1 - unstated_shares))
    return np.where(is_common | (features.forms == PROPER), terms, 0)
