"""Score a trained workspace on the Ray cluster that runs this job, and publish the result.

    ray job submit -- python pipeline/score.py WORKSPACE [--workers N]

It takes the options of `aeke score`.
"""

import sys

from aeke.cli.main import main

if __name__ == "__main__":
    main(["score", *sys.argv[1:]])
