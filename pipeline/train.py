"""Train a prepared workspace on the Ray cluster that runs this job.

    ray job submit -- python pipeline/train.py WORKSPACE [--workers N]

It takes the options of `aeke train`.
"""

import sys

from aeke.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
