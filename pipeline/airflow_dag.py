"""An example DAG for Airflow 3: refresh a workspace from each day's snapshot.

The worker needs aeke with its `spark` and `ray` extras, and network access to both clusters.
All steps are one task, because they run under one lease.
"""

from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

with DAG(
    "aeke_nightly",
    schedule="0 2 * * *",
    start_date=datetime(2026, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    dagrun_timeout=timedelta(hours=22),  # all attempts end before the next scheduled run
):
    BashOperator(
        task_id="refresh",
        bash_command='"$AEKE/.venv/bin/python" "$AEKE/pipeline/nightly.py" '
        '"$WORKSPACE" "$SNAPSHOT" --keep 14',
        env={
            "AEKE": "{{ var.value.aeke_folder }}",
            "WORKSPACE": "{{ var.value.aeke_workspace }}",
            "SNAPSHOT": "{{ var.value.aeke_snapshots }}/{{ dag_run.run_after | ds }}",
            "RAY_API_SERVER_ADDRESS": "{{ var.value.aeke_ray_jobs }}",
            "RAY_AUTH_MODE": "token",
            # Airflow masks the value of a variable whose name contains "token".
            "RAY_AUTH_TOKEN": "{{ var.value.aeke_ray_token }}",
        },
        append_env=True,
        # The timeout sends SIGTERM, which also stops the Ray job.
        execution_timeout=timedelta(hours=5),
        # A retry resumes from the last completed stage. After a failed gate it fails immediately,
        # unless the candidate was accepted or the snapshot was corrected.
        retries=3,
        retry_delay=timedelta(minutes=10),
    )
