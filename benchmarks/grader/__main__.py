"""Plant errors in a data set, or grade any detector's scores of the result.

python -m benchmarks.grader make DATA/db15k slot --seed 7 --out CASE
python -m benchmarks.grader grade CASE scores.tsv
"""

import argparse
import json
from pathlib import Path

from benchmarks.grader.cases import build_noise_parser, write_case
from benchmarks.grader.metrics import grade_case, read_scores


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    dataset_parser = argparse.ArgumentParser(add_help=False)
    dataset_parser.add_argument("dataset", type=Path, help="a data set directory")
    make_parser = commands.add_parser("make", parents=[dataset_parser, build_noise_parser()])
    make_parser.add_argument("--seed", type=int, default=7)
    make_parser.add_argument("--out", type=Path, required=True)
    grade_parser = commands.add_parser("grade")
    grade_parser.add_argument("case", type=Path)
    grade_parser.add_argument("scores", type=Path, help="head, relation, tail, confidence, flagged")
    arguments = parser.parse_args()
    if arguments.command == "make":
        write_case(arguments.dataset, arguments, arguments.seed, arguments.out)
    else:
        print(json.dumps(grade_case(arguments.case, read_scores(arguments.scores))))


if __name__ == "__main__":
    main()
