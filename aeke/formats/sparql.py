"""Read SPARQL results in JSON or XML, which pyoxigraph converts to TSV."""

import io
from collections.abc import Iterator
from xml.parsers import expat

from pyoxigraph import QueryResultsFormat, parse_query_results

from aeke.formats import delimited
from aeke.formats.job import Job, ReadTables
from aeke.formats.lines import split_blocks
from aeke.formats.rdf_limits import MAX_DEPTH, LimitError, check_xml, exceeds_json_depth


def read_results(job: Job) -> Iterator[ReadTables]:
    content = job.read_document()
    is_xml = content.lstrip().startswith(b"<")
    try:
        if is_xml:
            check_xml(io.BytesIO(content))
        elif exceeds_json_depth(content):
            raise LimitError(f"objects and arrays are nested over {MAX_DEPTH} levels deep")
        syntax = QueryResultsFormat.XML if is_xml else QueryResultsFormat.JSON
        text = parse_query_results(content, syntax).serialize(format=QueryResultsFormat.TSV)
    except (SyntaxError, expat.ExpatError) as error:
        problem = getattr(error, "msg", str(error))
        raise job.build_error(
            f"cannot be read as SPARQL results: {problem}", error.lineno
        ) from None
    yield from delimited.read_blocks(job, split_blocks(job, io.BytesIO(text or b"")))
    job.notes["format"] = "XML results" if is_xml else "JSON results"
