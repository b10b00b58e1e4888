"""Each converter, on a local mirror with a few rows in its origin's format."""

import pytest

from benchmarks import fetch
from benchmarks.grader.datasets import SPLITS, read_rows

DBPEDIA, YAGO = "http://dbpedia.org/resource/", "http://yago-knowledge.org/resource/"


def build_openke_files(directory, head, relation, tail, separator="\t"):
    return {
        f"{directory}/entity2id.txt": f"2\n{tail}{separator}0\n{head}{separator}1\n",
        f"{directory}/relation2id.txt": f"1\n{relation}{separator}0\n",
        **{f"{directory}/{split}2id.txt": "1\r\n1 0 0\r\n" for split in SPLITS},
    }


ORIGINS = {
    **build_openke_files(f"{fetch.OPENKE}/FB15K237", "/m/a", "/film/genre", "/m/b"),
    f"{fetch.KG_BERT}/FB15k-237/entity2text.txt": "/m/a\tA film\n/m/z\tAbsent\n",
    f"{fetch.MMKB}/FB15K/FB15K_NumericalTriples.txt": "/m/a\t<http://rdf.freebase.com/ns/year>\t9.5\n",
    f"{fetch.TKRL}/entity2type.txt": "/m/a\tfilm/film\tcommon/topic\n/m/z\tfilm/film\n",
    **build_openke_files(
        f"{fetch.NATIVE}/DB15K",
        f"<{DBPEDIA}AC/DC>",
        "<http://dbpedia.org/ontology/city>",
        f"<{DBPEDIA}Köln>",
        " ",
    ),
    f"{fetch.LITERAL_KGS}/DB15K/DB15K_NumericalTriples_filtered.txt": (
        f"<{DBPEDIA}Köln>\tarea\t405\n" * 2
    ),
    f"{fetch.MMKB}/YAGO15K/YAGO15K_EntityTriples.txt": (
        f"<{YAGO}Ulm> <{YAGO}isIn> <{YAGO}Europe> .\n"
    ),
    f"{fetch.MMKB_2018}/YAGO15K/YAGO15K_NumericalTriples.txt": "<Ulm>\t<created>\t0854.0722\n",
    **{
        f"{fetch.KG_BERT}/WN18RR/{name}.tsv": "007\t_form\t008\n"
        for name in ("train", "dev", "test")
    },
    **{
        f"{fetch.SYNSETS}/WN18RR/text/{name}.txt": "st._ives.n.01\t_form\tgo.v.02\n"
        for name in SPLITS
    },
    f"{fetch.KG_BERT}/WN18RR/entity2text.txt": "007\tst ives, a town, by the sea\n",
    **build_openke_files(
        f"{fetch.OPENKE}/NELL-995", "concept_city_new_york", "concept:at", "40.7,-74.0"
    ),
}
EXPECTED = {
    "fb15k-237": {
        **dict.fromkeys(SPLITS, ("/m/a|/film/genre|/m/b",)),
        "names": ("/m/a|A film",),
        "literals": ("/m/a|year|9.5",),
        "attributes": ("/m/a|year",),
        "types": ("/m/a|/common/topic", "/m/a|/film/film"),
    },
    "db15k": {
        "triples": ("AC/DC|dbo:city|Köln",),
        "literals": ("Köln|area|405",),
        "attributes": ("Köln|area",),
    },
    "yago15k": {
        "triples": ("Ulm|isIn|Europe",),
        "literals": ("Ulm|created|0854.0722",),
        "attributes": ("Ulm|created",),
    },
    "wn18rr": {
        **dict.fromkeys(SPLITS, ("007|_form|008",)),
        "names": ("007|st ives",),
        "types": ("007|noun", "008|verb"),
    },
    "nell-995": {
        **dict.fromkeys(SPLITS, ("concept_city_new_york|concept:at|40.7,-74.0",)),
        "types": ("concept_city_new_york|concept:city",),
    },
}


@pytest.fixture
def mirror(tmp_path):
    for name, text in ORIGINS.items():
        path = tmp_path / "mirror" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    return fetch.Mirror((tmp_path / "mirror").as_uri())


@pytest.mark.parametrize("graph", fetch.GRAPHS)
def test_origin_files_become_a_data_set(mirror, graph, tmp_path):
    fetch.fetch_graph(graph, mirror, tmp_path / graph)
    tables = {
        path.name.removesuffix(".tsv.gz"): tuple(map("|".join, read_rows(path)))
        for path in (tmp_path / graph).iterdir()
    }
    assert tables == EXPECTED[graph]


def test_a_failed_download_names_the_url_and_leaves_no_data_set(mirror, tmp_path):
    (tmp_path / "mirror" / fetch.TKRL / "entity2type.txt").unlink()
    with pytest.raises(SystemExit, match=r"Cannot download file:.*entity2type\.txt"):
        fetch.fetch_graph("fb15k-237", mirror, tmp_path / "data")
    assert not (tmp_path / "data").exists()


def test_data_other_than_the_baseline_s_is_reported(mirror, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "sys.argv", ["fetch", str(tmp_path / "data"), "db15k", "--mirror", mirror.url]
    )
    with pytest.raises(SystemExit, match="not equal to the baseline's data: db15k"):
        fetch.main()
