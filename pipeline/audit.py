"""Run all stages as one Ray job: prepare, train, score and publish.

    ray job submit -- python pipeline/audit.py TRIPLES... --out WORKSPACE [--engine spark]

It takes the options of `aeke audit`.
"""

import sys

from aeke.cli.main import main

if __name__ == "__main__":
    main(["audit", *sys.argv[1:]])
