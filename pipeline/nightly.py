"""A scheduled refresh, for cron or Airflow: prepare on Spark, score in a Ray job, and publish.

    python pipeline/nightly.py WORKSPACE TRIPLES... [--keep N] [--status FILE] [--metrics FILE]
    spark-submit [Spark's options] pipeline/nightly.py WORKSPACE --add FILE --remove FILE

It takes the options of `aeke nightly`.
"""

import sys

from aeke.cli.main import main

if __name__ == "__main__":
    arguments = sys.argv[1:]
    has_engine = any(argument.partition("=")[0] == "--engine" for argument in arguments)
    main(["nightly", *([] if has_engine else ["--engine", "spark"]), *arguments])
