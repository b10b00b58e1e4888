"""The tables that the stages `reference` and `align` store."""

import pyarrow as pa

from aeke.store.schemas import ID, READ, TEXT

# The parsed reference, in its own ids. Each is the table of READ that follows the prefix.
REFERENCE_PREFIX = "reference_"
REFERENCE_TABLES = {
    name: READ[name] for name in ("statements", "attribute_statements", "name_statements")
}
SAME_AS_TABLE = "reference_same_as"
SAME_AS = pa.schema({"first": TEXT, "second": TEXT})

INDEX_TABLE, VALUE_FINDINGS_TABLE = "reference_index", "reference_value_findings"
# `kind` is entity, relation or attribute. `agreement` is the share of `compared` that agree.
ALIGNMENTS = pa.schema(
    dict.fromkeys(("kind", "id", "reference", "method"), TEXT)
    | {"compared": ID, "agreement": pa.float64()}
)
MISMATCHED_LINK, CONTRADICTS_REFERENCE = "mismatched_link", "contradicts_reference"
