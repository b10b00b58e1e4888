"""The triples that each verdict on a pattern or a relation covers.

They are stored beside the verdicts, because a refresh can remove the triples and their pattern,
and `prune` can then remove the versions that had them.
"""

import pyarrow as pa
import pyarrow.compute as pc

from aeke.engines.duckdb import duckdb_engine
from aeke.engines.sql import load_tables
from aeke.store import verdicts as log
from aeke.store.findings import get_finding_keys, list_member_scans
from aeke.store.manifest import Manifest
from aeke.store.schemas import PATTERN_MEMBERS, TEXT, TRIPLE_COLUMNS
from aeke.store.workspace import Workspace

MEMBERS_DIRECTORY = f"{log.VERDICTS_DIRECTORY}/members"
# `name` is a relation's id, or a pattern's text as in the verdict log.
GROUP_KEY = {"scope": TEXT, "name": TEXT, "is_wrong": pa.bool_()}
MEMBERS = pa.schema(GROUP_KEY | dict.fromkeys(TRIPLE_COLUMNS, TEXT))


def get_group_members(manifest: Manifest, latest_verdicts: pa.Table) -> pa.Table:
    """Return the members of the groups that `latest_verdicts` judge: MEMBERS, and `verdict`.

    A triple that was in several judged patterns belongs to the one with the latest verdict.
    """
    groups = _select_groups(latest_verdicts.sort_by("time"))
    stored = _read_members(manifest) if len(groups) else MEMBERS.empty_table()
    members = pa.concat_tables([stored, _recover_members(manifest, groups, stored)])
    groups = groups.drop_columns("newest").append_column("order", pa.arange(0, len(groups)))
    keys = ["scope", *TRIPLE_COLUMNS]
    latest = (
        members.join(groups, list(GROUP_KEY), join_type="inner")
        .group_by(keys)
        .aggregate([("order", "max")])
    )
    columns = {name: groups[name].take(latest["order_max"]) for name in (*GROUP_KEY, "verdict")}
    return pa.table(columns | {name: latest[name] for name in TRIPLE_COLUMNS})


def store_group_members(manifest: Manifest, new_verdicts: pa.Table | None = None) -> None:
    """Store the members that the groups of `new_verdicts` have in `manifest`.

    `new_verdicts` are rows that are about to be appended to the verdict log. The members of logged
    verdicts that have none stored are stored too.
    """
    logged_groups = _select_groups(log.get_latest_verdicts(manifest))
    stored = _read_members(manifest)
    members = [_recover_members(manifest, logged_groups, stored)]
    if new_verdicts is not None and len(new_groups := _select_groups(new_verdicts)):
        members.append(_find_members(manifest, new_groups))
    added = pa.concat_tables(members).join(stored, MEMBERS.names, join_type="left anti")
    if len(added):
        log.append_entry(manifest, added.group_by(MEMBERS.names).aggregate([]), MEMBERS_DIRECTORY)


def _select_groups(verdicts: pa.Table) -> pa.Table:
    """Return GROUP_KEY, `newest` and `verdict` of each verdict that needs its group's members.

    A true relation needs none: `newest` delimits it, and it rejects no triple.
    """
    scope, is_wrong = pc.field("scope"), pc.field("verdict").isin(log.WRONG)
    is_true_pattern = (scope == log.PATTERN) & (pc.field("verdict") == log.TRUE)
    rows = verdicts.filter(
        pc.field("in_graph") & (scope != log.TRIPLE) & (is_wrong | is_true_pattern)
    )
    names = pc.coalesce(rows["pattern"], rows["relation"])
    columns = [
        rows["scope"],
        names,
        pc.not_equal(rows["verdict"], log.TRUE),
        rows["newest"],
        rows["verdict"],
    ]
    return pa.table(columns, [*GROUP_KEY, "newest", "verdict"])


def _read_members(manifest: Manifest) -> pa.Table:
    tables = log.read_entries(manifest, log.list_entries(manifest.root, MEMBERS_DIRECTORY))
    return pa.concat_tables([MEMBERS.empty_table(), *tables])


def _recover_members(manifest: Manifest, groups: pa.Table, stored: pa.Table) -> pa.Table:
    """Search the unpruned versions for `groups` without stored members, as 0.2.0 left them."""
    groups = groups.join(stored.select(list(GROUP_KEY)), list(GROUP_KEY), join_type="left anti")
    if not len(groups):
        return MEMBERS.empty_table()
    workspace = Workspace(manifest.root)
    versions = set(range(workspace.first_kept_version, workspace.last_version + 1))
    # The id of a blank node in another version can name a different node in `manifest`.
    has_blank_node = pc.starts_with(pc.field("head"), "_:") | pc.starts_with(pc.field("tail"), "_:")
    members = (
        _find_members(workspace.get_version(version), groups).filter(~has_blank_node)
        for version in versions - {manifest.version}
    )
    return pa.concat_tables([_find_members(manifest, groups), *members])


def _find_members(manifest: Manifest, groups: pa.Table) -> pa.Table:
    """Return the members of `groups` in one version, without the triples added after a verdict."""
    pattern_indices = pc.index_in(groups["name"], pa.array(get_finding_keys(manifest), TEXT))
    groups = groups.append_column("pattern", pc.add(pattern_indices, 1))
    has_patterns = pattern_indices.null_count < len(groups)
    with duckdb_engine(manifest.root) as sql:
        sql.connection.register("judged_groups", groups)
        load_tables(sql, manifest, "triples", "entities", "relations")
        scans = list_member_scans(manifest) if has_patterns else []
        sql.load_parquet("pattern_members", scans, PATTERN_MEMBERS)
        query = f"""
            WITH members AS (
                SELECT g.*, t.id AS triple FROM judged_groups AS g
                JOIN relations AS r USING (name) JOIN triples AS t ON t.relation = r.id
                WHERE scope = '{log.RELATION}'
                UNION ALL
                SELECT g.*, triple FROM judged_groups AS g JOIN pattern_members USING (pattern)
                WHERE scope = '{log.PATTERN}')
            SELECT scope, m.name, is_wrong, heads.name AS head, r.name AS relation,
                tails.name AS tail
            FROM members AS m JOIN triples AS t ON t.id = triple
            JOIN entities AS heads ON heads.id = t.head JOIN relations AS r ON r.id = t.relation
            JOIN entities AS tails ON tails.id = t.tail
            WHERE triple <= newest"""
        return sql.stream_batches(query).read_all().cast(MEMBERS)
