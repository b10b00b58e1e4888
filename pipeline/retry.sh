#!/usr/bin/env bash
# Run a command, and run it again while it exits with 75 (temporary failure).
#
#   bash pipeline/retry.sh python pipeline/train.py WORKSPACE
#
# A killed run leaves its lease on the workspace for up to 120 s. The retries outlast that, so a
# scheduler may start the next attempt at once.
max_retries=5
delay_seconds=30

for ((retry = 0; ; retry++)); do
    "$@"
    exit_code=$?
    ((exit_code == 75 && retry < max_retries)) || exit "$exit_code"
    echo "retry.sh: exit code 75. Retrying in $delay_seconds s." >&2
    sleep "$delay_seconds"
done
