# One image for Ray's nodes, with or without GPUs, and for the driver of a Spark job.
#
#   docker build -f cluster/Dockerfile -t aeke:0.3.0 .
#
# torch's wheels include the CUDA libraries, so a GPU host needs only NVIDIA's driver and its
# container toolkit.
FROM python:3.14-slim-bookworm

# Java and procps are for Spark, ssh and rsync for `ray up`, and wget for KubeRay's health checks.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        openjdk-17-jre-headless openssh-client procps rsync wget \
    && rm -rf /var/lib/apt/lists/*

# The versions are the tested ones. Every node must have the same Ray, and rayVersion in
# rayjob.yaml must match it. boto3 is for Ray's autoscaler, in the version that aiobotocore accepts.
WORKDIR /opt/aeke
COPY README.md constraints.txt pyproject.toml setup.cfg ./
COPY aeke aeke
RUN pip install --no-cache-dir uv \
    && uv pip install --system --no-cache --compile-bytecode -c constraints.txt ".[ray,s3,spark]" \
        boto3 \
    && rm -rf aeke aeke.egg-info build \
    && useradd --create-home --uid 1000 aeke \
    && install --directory --owner aeke /cache /home/aeke/.ray
COPY pipeline pipeline
COPY spark_jobs spark_jobs

USER 1000
# `ray up` mounts the token under the image's HOME, or under /root if the image sets none.
ENV HOME=/home/aeke
ENV AEKE_CACHE_DIR=/cache NUMBA_CACHE_DIR=/cache/numba RAY_USAGE_STATS_ENABLED=0
CMD ["aeke", "--help"]
