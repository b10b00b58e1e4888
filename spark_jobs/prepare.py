"""Build a graph's dictionaries, hypergraph and negatives on Spark, as Parquet shards.

    spark-submit [Spark's options] spark_jobs/prepare.py TRIPLES... --out WORKSPACE

It takes the options of `aeke prepare`.
"""

import sys

from aeke.cli.main import main

if __name__ == "__main__":
    main(["prepare", "--engine", "spark", *sys.argv[1:]])
