"""Find contradictory verdicts."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.store import verdicts as log
from aeke.store.schemas import TRIPLE_COLUMNS


def find_disagreements(verdicts: pa.Table, other_rows: np.ndarray) -> np.ndarray:
    """Return a mask of the `verdicts` that contradict the one at `other_rows`, on their subject.

    One is true and the other is not, or both have corrections and those differ.
    """
    is_true = pc.equal(verdicts["verdict"], log.TRUE).to_numpy()
    is_wrong = pc.is_in(verdicts["verdict"], pa.array(log.WRONG)).to_numpy()
    parts = [verdicts[part].fill_null("") for part in TRIPLE_COLUMNS]
    corrected = [*map(pc.coalesce, (verdicts[name] for name in log.CORRECTION), parts)]
    is_changed = [pc.not_equal(*pair).to_numpy() for pair in zip(corrected, parts, strict=True)]
    is_corrected = is_wrong & np.any(is_changed, axis=0)
    codes = log.encode_rows(corrected)
    return (
        (is_true & is_wrong[other_rows])
        | (is_wrong & is_true[other_rows])
        | (is_corrected & is_corrected[other_rows] & (codes != codes[other_rows]))
    )
