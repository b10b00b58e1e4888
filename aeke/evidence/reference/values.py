"""Align the two graphs' attributes by their values, and find the values that disagree."""

import pyarrow as pa

from aeke.attributes.values import Form, parse_values
from aeke.engines.duckdb import DuckDbEngine
from aeke.evidence.reference.schema import CONTRADICTS_REFERENCE

MIN_DISTINCT_VALUES = 5  # that agree. Two unrelated flags or counts agree often by chance.
MIN_AGREEMENT = 0.6
TOLERANCE = 0.01  # relative. Near zero, it is relative to the interquartile range, up to 1.
GROSS_DIFFERENCE = 0.1  # relative. A smaller one is less suspect: it may be another measurement.
ARE_YEARS = "(median BETWEEN 1000 AND 2100 AND spread < 200)"

# A date denotes an interval of its precision. Against a number, only its year is compared.
IS_EQUAL = f"""CASE
    WHEN isnan(a.number + b.number) THEN lower(trim(a.value)) = lower(trim(b.value))
    WHEN a.is_date AND b.is_date
        THEN a.number <= b.number + b.tolerance AND b.number <= a.number + a.tolerance
    WHEN a.is_date OR b.is_date OR {ARE_YEARS}
        THEN floor(a.number) = floor(b.number)
    ELSE abs(a.number - b.number) <= {TOLERANCE} * greatest(abs(a.number), least(spread, 1)) END"""

# One row for each entity and pair of attributes: they agree if any two of their values do.
COMPARISONS = f"""
    SELECT entity, a.attribute, b.attribute AS other, bool_or({IS_EQUAL}) AS agrees,
        min(CASE WHEN isnan(a.number + b.number) OR a.is_date OR b.is_date OR {ARE_YEARS} THEN 1
            ELSE least(abs(1 - (b.number + 1e-9) / (a.number + 1e-9)) / {GROSS_DIFFERENCE}, 1) END)
            AS severity,
        min(a.value) AS value, min(b.value) AS other_value
    FROM own_values AS a JOIN reference_values AS b USING (entity)
    LEFT JOIN (SELECT attribute, median(number) AS median,
            quantile_cont(number, 0.75) - quantile_cont(number, 0.25) AS spread
        FROM own_values WHERE NOT isnan(number) GROUP BY attribute
    ) AS s ON s.attribute = a.attribute
    GROUP BY entity, a.attribute, b.attribute"""

ATTRIBUTE_PAIRS = f"""
    SELECT attribute, other, count(*) AS compared, avg(agrees::INT) AS agreement
    FROM comparisons GROUP BY attribute, other
    HAVING agreement >= {MIN_AGREEMENT}
        AND count(DISTINCT value) FILTER (agrees) >= {MIN_DISTINCT_VALUES}"""

VALUE_FINDINGS = f"""
    SELECT e.name AS entity, n.name AS attribute, value, e.label AS entity_name,
        '{CONTRADICTS_REFERENCE}' AS kind,
        round(severity * agreement * compared / (compared + 2), 4) AS suspicion,
        format('The reference has {{}} {{}}. The two attributes agree for {{:.0f}}% of {{:,}} '
            || 'entities.', coalesce(l.label, other), left(other_value, 60), 100 * agreement,
            compared) AS reason,
        NULL::VARCHAR AS head, NULL::VARCHAR AS relation, NULL::VARCHAR AS tail
    FROM (FROM comparisons JOIN attribute_pairs USING (attribute, other)
        WHERE entity NOT IN (SELECT entity FROM mismatches)
        QUALIFY NOT bool_or(agrees) OVER (PARTITION BY entity, attribute)
            AND row_number() OVER (PARTITION BY entity, attribute ORDER BY -agreement, other) = 1)
    JOIN entities AS e ON e.id = entity JOIN attribute_names AS n ON n.id = attribute
    LEFT JOIN labels AS l ON l.id = other ORDER BY ALL"""


def compare_values(sql: DuckDbEngine) -> None:
    """From the table `links`, create the tables `comparisons` and `attribute_pairs`."""
    queries = {
        "own_values": """SELECT entity, attribute, value FROM attributes
            WHERE entity IN (SELECT entity FROM links) AND value <> ''""",
        "reference_values": """SELECT DISTINCT l.entity, attribute, value
            FROM attribute_statements AS s JOIN links AS l ON l.name = s.entity
            WHERE value <> ''""",
    }
    for name, query in queries.items():
        values = sql.stream_batches(query).read_all()
        form, number, tolerance = parse_values(values["value"].combine_chunks())
        parsed = {"number": number, "tolerance": tolerance, "is_date": form == Form.DATE}
        columns = dict(zip(values.column_names, values.columns, strict=True))
        sql.connection.register(name, pa.table(columns | parsed).filter(form != Form.BLANK))
    sql.materialize_table("comparisons", COMPARISONS)
    sql.materialize_table("attribute_pairs", ATTRIBUTE_PAIRS)
