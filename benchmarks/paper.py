"""The paper's model, `--method aeke`, and its ablations, through the command line.

    python -m benchmarks.paper --data DATA --work WORK [GRAPH/NOISE/VARIANT ...]

Prints a line of JSON for each run. With no runs named, it makes every figure in docs/aeke.md.
"""

import json
import shutil
from dataclasses import asdict

from benchmarks.harness import Cases, build_case_parser, run_aeke

VARIANTS = {
    "whole": "",
    "unablated": "",
    "no-attributes": "attributes = false",
    "lstm": 'encoder = "lstm"',
    "concat": 'encoder = "concat"',
    "mean": 'aggregation = "mean"',
    "embedding-loss": 'losses = ["embedding"]',
    "local-global-loss": 'losses = ["local_global"]',
    "structure-attribute-loss": 'losses = ["structure_attribute"]',
}
ABLATION_STEPS = "[train]\nmicro_batches = 4\n"
GRAPHS = ("fb15k-237", "db15k", "yago15k")
RUNS = [f"{graph}/{noise}/whole" for graph in GRAPHS for noise in ("uniform", "slot")]
RUNS += [f"fb15k-237/uniform/{variant}" for variant in VARIANTS if variant != "whole"]


def measure_variant(cases: Cases, graph: str, noise: str, variant: str) -> dict[str, object]:
    case = cases.create_case(graph, noise)
    workspace, settings = case / f"aeke-{variant}", case / f"aeke-{variant}.toml"
    result = settings.with_suffix(".json")
    if not result.exists():
        shutil.rmtree(workspace, ignore_errors=True)  # a resumed run's times would be too short
        steps = "" if variant == "whole" else ABLATION_STEPS
        settings.write_text(f'method = "aeke"\n[model]\n{VARIANTS[variant]}\n{steps}')
        inputs = case / "triples.tsv", "--attributes", cases.data / graph / "attributes.tsv.gz"
        info, cost = run_aeke("audit", *inputs, "--config", settings, "--out", workspace)
        grades = cases.grade_workspace(case, workspace)
        figures = {name: grades[name] for name in ("p@1%", "p@5%", "auc")} | asdict(cost)
        figures["epoch_seconds"] = round(info["stages"]["train"]["seconds"] / info["epochs"], 1)
        # Against the whole command's processor time, so training by itself is faster still.
        figures["triples_per_cpu_second"] = round(
            info["triples"] * info["epochs"] / cost.cpu_seconds
        )
        result.write_text(json.dumps(figures))
    return {"graph": graph, "noise": noise, "variant": variant} | json.loads(result.read_text())


def main() -> None:
    parser = build_case_parser(__doc__)
    parser.add_argument("runs", nargs="*", default=RUNS, help=f"variants: {', '.join(VARIANTS)}")
    arguments = parser.parse_args()
    for run in arguments.runs:
        print(
            json.dumps(measure_variant(Cases.from_arguments(arguments), *run.split("/"))),
            flush=True,
        )


if __name__ == "__main__":
    main()
