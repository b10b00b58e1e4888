"""Small workbooks that would expand to gigabytes, read in a subprocess under resource limits."""

import json
import resource
import subprocess
import sys
import zipfile

import pytest
import xlsxwriter

from aeke.errors import InputError
from aeke.formats import workbook

ROWS = [("head", "relation", "tail"), ("a", "r", "b")]
MEMORY_LIMIT_BYTES = 3 * 2**30
READ_FILES = """
import json, sys
from aeke.errors import InputError
from aeke.formats.reading import read_triples
results = {}
for path in sys.argv[1:]:
    try:
        results[path] = read_triples(path)["tail"].to_pylist()
    except InputError as error:
        results[path] = str(error)
print(json.dumps(results))
"""


def write_xlsx(path, cells=()):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for line, row in enumerate(ROWS):
            sheet.write_row(line, 0, row)
        for cell in cells:
            sheet.write_string(*cell)
    return path


def write_ods(path, last_row):
    namespace = "urn:oasis:names:tc:opendocument:xmlns"
    prefixes = " ".join(f'xmlns:{p}="{namespace}:{p}:1.0"' for p in ("office", "table", "text"))
    rows = "".join(format_ods_row("".join(map(format_ods_cell, row))) for row in ROWS)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {prefixes}><office:body><office:spreadsheet>"
            f'<table:table table:name="S">{rows}{last_row}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )


def format_ods_row(cells, count=1):
    return f'<table:table-row table:number-rows-repeated="{count}">{cells}</table:table-row>'


def format_ods_cell(text, count=1):
    value = f' office:value-type="string"><text:p>{text}</text:p>' if text else ">"
    return f'<table:table-cell table:number-columns-repeated="{count}"{value}</table:table-cell>'


def write_inflating_xlsx(path):
    with (
        zipfile.ZipFile(write_xlsx(path), "a", zipfile.ZIP_DEFLATED) as archive,
        archive.open("xl/worksheets/sheet2.xml", "w") as member,
    ):
        for _ in range(640):
            member.write(b" " * 2**20)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("workbooks")
    write_xlsx(directory / "corner.xlsx", [(2**20 - 1, 2**14 - 1, "x")])
    write_xlsx(directory / "far.xlsx", [(2**20 - 1, 60, "x")])
    write_xlsx(directory / "last_row.xlsx", [(2**20 - 1, i, text) for i, text in enumerate("brc")])
    long_text = "x" * 30_000
    write_xlsx(directory / "shared.xlsx", [(line, 0, long_text) for line in range(2, 40_000)])
    write_inflating_xlsx(directory / "inflating.xlsx")
    write_ods(directory / "repeated.ods", format_ods_row(format_ods_cell("x", 50), 10**6))
    write_ods(directory / "long.ods", format_ods_row(format_ods_cell(long_text, 3), 10**5))
    write_ods(directory / "padded.ods", format_ods_row(format_ods_cell("", 1024), 2**20 - 2))
    process = subprocess.run(
        [sys.executable, "-c", READ_FILES, *(path.name for path in directory.iterdir())],
        cwd=directory,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES,) * 2),
        timeout=300,
        capture_output=True,
        check=True,
    )
    return json.loads(process.stdout)


@pytest.mark.parametrize(
    "name", ["corner.xlsx", "far.xlsx", "shared.xlsx", "repeated.ods", "long.ods"]
)
def test_a_workbook_over_the_memory_limit_is_refused(results, name):
    assert results[name].startswith(f"{name}: it needs over 5")
    assert "MiB of memory, the limit" in results[name]


def test_an_archive_that_inflates_over_the_limit_is_refused(results):
    assert "decompresses to 640 MiB, and the limit" in results["inflating.xlsx"]


def test_empty_rows_and_cells_within_the_limit_are_skipped(results):
    assert results["last_row.xlsx"] == ["b", "c"]
    assert results["padded.ods"] == ["b"]


def test_a_workbook_over_the_cpu_limit_is_refused(tmp_path, links, monkeypatch):
    script = workbook.workbook_loader.__file__
    # The real script with an endless parse, since no small file is slow on every machine.
    (endless := tmp_path / "endless.py").write_text(
        "import runpy, python_calamine\n"
        "class Endless:\n"
        "    def from_filelike(stream):\n"
        "        while True: pass\n"
        "python_calamine.CalamineWorkbook = Endless\n"
        f"runpy.run_path({script!r}, run_name='__main__')\n"
    )
    monkeypatch.setattr(workbook.workbook_loader, "__file__", str(endless))
    monkeypatch.setattr(workbook, "BASE_CPU_SECONDS", 1)
    with pytest.raises(InputError, match="over 1 CPU-seconds"):
        links(write_xlsx(tmp_path / "g.xlsx"))
