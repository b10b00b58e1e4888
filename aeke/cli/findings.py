"""Print an audit's findings, the scores of new facts, and explanations."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from aeke.cli.text import escape_text, print_json
from aeke.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

    from aeke.workflows.explanation import Explanation
    from aeke.workflows.result import Audit

MAX_PRINTED_SUSPECTS, MAX_PRINTED_PATTERNS = 10, 5
TRIPLE_PARTS = ("head", "relation", "tail")


def format_anomaly_rate(info: Mapping[str, Any]) -> str | None:
    if info["anomaly_rate"] is None:
        return None
    if info["anomaly_rate_range"] is None:
        return f"{info['anomaly_rate']:.2%}"
    low, high = info["anomaly_rate_range"]
    return f"{info['anomaly_rate']:.2%} ({low:.2%} to {high:.2%})"


def print_findings(result: "Audit", workspace_path: str, as_json: bool) -> None:
    info = result.info()
    suspects = result.scores(top=MAX_PRINTED_SUSPECTS).to_pylist()
    patterns = result.patterns(top=MAX_PRINTED_PATTERNS).to_pylist() if info["patterns"] else []
    if as_json:
        print_json(info | {"first_patterns": patterns, "suspects": suspects})
        return
    if patterns:
        print(f"Patterns, groups of triples that look wrong together ({info['patterns']:,}):\n")
        for row in patterns:
            print(f"{row['pattern']:>4}. {row['kind']}: {escape_text(row['reason'])}")
            print(f"{'':6}Such as {escape_text(row['examples'])}")
        print()
    print("The most suspect triples, with their confidence:\n")
    print_suspects(suspects)
    rate = format_anomaly_rate(info)
    if rate or info["flagged"]:  # a source with `can_flag_alone` flags under an abstention too
        print(f"\nFlagged: {info['flagged']:,} of {info['triples']:,} triples.")
    if rate:
        print(f"Anomaly rate, the share of triples that look like errors: {rate}.")
    elif info["abstention"]:
        print(f"\n{info['abstention']}")
    if (result.manifest.root / "report.html").exists():
        print(
            "\nRead and judge them in a browser:",
            escape_text(f"{workspace_path.rstrip('/')}/report.html"),
        )
    print(
        f"\nThe results are in {escape_text(workspace_path)}, as version {info['version']}. Next:\n"
    )
    _print_next_commands(
        info, escape_text(shlex.quote(workspace_path)), [suspects[0][part] for part in TRIPLE_PARTS]
    )


def print_suspects(rows: Sequence[Mapping[str, Any]]) -> None:
    for row in rows:
        triple = _format_triple([row.get(f"{part}_name") or row[part] for part in TRIPLE_PARTS])
        print(f"{row['rank']:>4}. {row['confidence']:.4f}  {triple}")
        if row["reason"]:
            print(f"{'':14}{escape_text(row['reason'])}")


def _print_next_commands(info: Mapping[str, Any], workspace: str, top_suspect: list[str]) -> None:
    print(f"  aeke export {workspace} scores.tsv")
    if info["method"] != "fused":
        return
    print(f"  aeke export {workspace} queue.tsv --what queue --top 100")
    print(f"  aeke sample {workspace} --to questions.xlsx")
    counts = {"patterns": "patterns", "missing": "missing", "values": "odd_values"}
    for what, count in (counts | {"duplicates": "duplicate_pairs"}).items():
        if info[count]:
            print(f"  aeke export {workspace} {what}.tsv --what {what}  # {info[count]:,} found")
    escape = ["--"] if any(part.startswith("-") for part in top_suspect) else []
    print(f"  aeke explain {workspace} {escape_text(shlex.join(escape + top_suspect))}")


def print_candidates(scores: "pa.Table", file: str, as_json: bool) -> None:
    from aeke.evidence.kinds import UNKNOWN_ENTITY, UNKNOWN_RELATION

    flagged = int(scores["flagged"].to_numpy().sum())
    kinds = scores["kind"].to_pylist()
    unknown = kinds.count(UNKNOWN_ENTITY) + kinds.count(UNKNOWN_RELATION)
    if as_json:
        print_json({"file": file, "rows": len(scores), "flagged": flagged, "unknown": unknown})
    else:
        counts = f"Rows: {len(scores):,}, flagged: {flagged:,}"
        counts += f", others with a name that the graph lacks: {unknown:,}"
        print(f"Wrote {escape_text(file)}. {counts}.")


def print_explanation(explanation: "Explanation", as_json: bool) -> None:
    from aeke.scoring.explanations import get_term_titles

    if explanation.confidence is None:
        raise InputError(
            " ".join([*explanation.reasons, "Give the input's ids, not their labels."])
        )
    if as_json:
        print_json(asdict(explanation))
        return

    def format_labels(triple: Sequence[str]) -> str:
        return _format_triple([explanation.labels.get(part, part) for part in triple])

    state = ["flagged" if explanation.flagged else "not flagged"]
    state += [f"kind: {explanation.kind}"] if explanation.kind else []
    state += [f"judged {explanation.judged}"] if explanation.judged else []
    state += [] if explanation.in_graph else ["not in the graph"]
    print(format_labels(explanation.triple))
    print(f"Confidence {explanation.confidence:.4f}, {', '.join(state)}")
    if explanation.diagnosis:
        print(explanation.diagnosis)
    titles = get_term_titles()
    sections = {
        "Reasons for doubt": list(map(escape_text, explanation.reasons)),
        "Source text": [
            escape_text("".join(f"[{text}]" if mention else text for text, mention in passage))
            for passage in explanation.passages
        ],
        "Triples for it": list(map(format_labels, explanation.triples_for)),
        "Triples against it": list(map(format_labels, explanation.triples_against)),
        "Log odds of an error, by source": [
            f"{term:+6.2f}  {titles.get(name, name)}" for name, term in explanation.terms.items()
        ],
    }
    for title, lines in sections.items():
        if lines:
            print(f"\n{title}:", *lines, sep="\n  ")


def _format_triple(parts: Sequence[str]) -> str:
    return escape_text("  ".join(parts))
