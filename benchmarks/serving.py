"""The time that `aeke serve` takes to search, to open an entity and to store a verdict.

python -m benchmarks.serving WORKSPACE [--made-up TRIPLES]

It stores verdicts, so give it a copy. --made-up is as in benchmarks.report.
"""

import argparse
import json
import statistics
import time
from collections import defaultdict
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import aeke
from aeke.report import suspects
from benchmarks.report import generate_workspace

REQUEST_COUNT = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace")
    parser.add_argument("--made-up", type=int, metavar="TRIPLES")
    arguments = parser.parse_args()
    if arguments.made_up:  # random scores have no detector, and none should be fitted for reasons
        suspects.has_detector = lambda manifest: False
    if arguments.made_up and not Path(arguments.workspace).exists():
        generate_workspace(arguments.workspace, arguments.made_up)
    audit, seconds = aeke.open(arguments.workspace), defaultdict(list)

    def send_request(path: str, body: Any = None, **parameters: Any) -> Any:
        query = urlencode(parameters | {"version": audit.manifest.version})
        start, cpu_start = time.perf_counter(), time.process_time()
        with closing(HTTPConnection(*server.server_address)) as connection:
            headers = {"Authorization": f"Bearer {server.token}"}
            method = "POST" if body else "GET"
            connection.request(method, f"/api/{path}?{query}", body and json.dumps(body), headers)
            result = json.load(connection.getresponse())
        seconds[f"{path}_seconds"].append(time.perf_counter() - start)
        seconds[f"{path}_cpu_seconds"].append(time.process_time() - cpu_start)
        return result

    with audit.serve() as server:
        # An empty query lists the entities with the most triples, which are the slowest to open.
        for entity in send_request("entities")["entities"][:REQUEST_COUNT]:
            send_request("entities", query=entity["title"])
            facts = send_request("facts", entity=entity["id"], limit=100)
            ids = facts["triples"][str(facts["rows"][0])]
            tables = {"head": "entities", "relation": "relations", "tail": "entities"}
            pairs = zip(tables.items(), ids, strict=False)
            row = {part: facts[table][str(index)][0] for (part, table), index in pairs}
            send_request("verdicts", [row | {"verdict": "false"}])
    figures = {
        name: {"median": round(statistics.median(values), 3), "max": round(max(values), 3)}
        for name, values in seconds.items()
    }
    print(json.dumps({"triples": audit.manifest.count_rows("triples")} | figures))


if __name__ == "__main__":
    main()
