"""Graphs in memory, for testing constraints without an audit."""

import pickle
import tempfile
import uuid
from types import SimpleNamespace

import numpy as np
import pyarrow as pa

from aeke.engines.runner import LocalRunner
from aeke.evidence.constraints.attribution import attribute_exceptions
from aeke.evidence.constraints.checked import check_all_constraints
from aeke.evidence.constraints.findings import list_findings
from aeke.evidence.constraints.view import GraphView
from aeke.graph.incidence import build_incidence_in_memory
from aeke.store.location import Location
from aeke.store.schemas import PREPARED

CACHE_ROOT = tempfile.TemporaryDirectory()


class PicklingRunner:
    """Copies each call and its result, as a cluster does, and records the results' sizes."""

    def __init__(self):
        self.result_sizes = []

    def map(self, function, items):
        for item in items:
            result = pickle.dumps(pickle.loads(pickle.dumps(function))(item))
            self.result_sizes.append(len(result))
            yield pickle.loads(result)


class MemoryManifest:
    def __init__(self):
        self.root = Location.of(CACHE_ROOT.name)
        self.stages = {"prepare": SimpleNamespace(key=uuid.uuid4().hex)}

    def iter_shards(self, table):
        return ()


def build_view(triples, attributes=(), types=(), runner=None, partition_count=1):
    """Return a view of triples, and of rows of (entity, attribute, value) and (entity, type)."""
    triples = sorted(set(triples))
    names = {
        "entities": {row[i] for row in triples for i in (0, 2)},
        "relations": {row[1] for row in triples},
        "attribute_names": {row[1] for row in attributes},
        "type_names": {row[1] for row in types},
    }
    ids = {table: {name: i for i, name in enumerate(sorted(n))} for table, n in names.items()}
    entity, relation, attribute, type_id = ids.values()
    rows = {table: [(i, name, None, True) for name, i in d.items()] for table, d in ids.items()}
    encoded = [(entity[h], relation[r], entity[t]) for h, r, t in triples]
    rows["triples"] = [(index, *triple) for index, triple in enumerate(encoded)]
    rows["attributes"] = sorted((entity[e], attribute[a], str(v), None) for e, a, v in attributes)
    rows["types"] = sorted((entity[e], type_id[t]) for e, t in types)
    tables = {
        name: pa.table(list(zip(*table, strict=True)), schema=PREPARED[name])
        if table
        else PREPARED[name].empty_table()
        for name, table in rows.items()
    }
    graph = SimpleNamespace(
        size=len(triples),
        entities=len(entity),
        relations=len(relation),
        incidence=build_incidence_in_memory(np.array(encoded), len(entity)),
        load_table=tables.__getitem__,
        manifest=MemoryManifest(),
    )
    return GraphView(graph, runner or LocalRunner(), partition_count)


def audit_constraints(view, given=(), previous=(), logits=None):
    """Return the exceptions by constraint, each suspect's odds, and the findings.

    `logits` maps a triple to the network's error logit.
    """
    triples = [view.names.decode_triple(*triple) for triple in view.incidence.triples]
    checked = list(check_all_constraints(view, given, previous))
    network_logits = np.array([(logits or {}).get(triple, -6.0) for triple in triples])
    suspects = attribute_exceptions(view, checked, network_logits)
    return SimpleNamespace(
        exceptions={
            one.text: {(r["head"], r["relation"], r["tail"]) for r in one.exceptions.to_pylist()}
            for one in checked
        },
        odds={triples[row]: odds for row, odds in zip(suspects.rows, suspects.odds, strict=True)},
        findings=list(list_findings(view, checked, suspects)),
    )


def build_geography(count=600):
    """City c is in region c % 60, and region r is in country r % 6."""
    triples = {(f"region{r}", "part_of", f"country{r % 6}") for r in range(60)}
    for city in range(count):
        triples.add((f"city{city}", "in_region", f"region{city % 60}"))
        triples.add((f"city{city}", "in_country", f"country{city % 6}"))
    return triples


def build_tree(size=1000, relation="is_a"):
    """Node n's parent is node (n - 1) // 3."""
    return {(f"n{n}", relation, f"n{(n - 1) // 3}") for n in range(1, size)}


def replace_tail(triples, head, relation, tail):
    triples -= {triple for triple in triples if triple[:2] == (head, relation)}
    triples.add((head, relation, tail))
    return head, relation, tail
