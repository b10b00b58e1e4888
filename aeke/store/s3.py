"""Diagnose an S3 URL on first contact. Later, s3fs would report a forbidden file as missing."""

from typing import Any

import fsspec

from aeke.errors import InputError, UnavailableError
from aeke.store.redaction import redact_secrets

S3_PREFIXES = ("s3://", "s3a://")
MISSING_EXTRA = "S3 needs the `s3` extra. In aeke's directory, run: pip install '.[s3]'"
CREDENTIALS_HINT = (
    "as for the AWS command line: AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
)


def check_s3_access(url: str, config_kwargs: dict[str, Any]) -> None:
    """Raise an error that names the cause if the endpoint, bucket or credentials are wrong."""
    from botocore.exceptions import BotoCoreError, ConnectionError, HTTPClientError

    name = redact_secrets(url)
    fail_fast = {"connect_timeout": 5, "retries": {"total_max_attempts": 2}}
    fs, path = fsspec.url_to_fs(url, config_kwargs=config_kwargs | fail_fast)
    bucket, _, key = path.partition("/")
    if not name.partition("://")[2].startswith(bucket):
        raise InputError(f"{name}: an S3 URL cannot hold credentials. Give them {CREDENTIALS_HINT}")
    fs.retries = 1
    try:
        fs.call_s3("list_objects_v2", Bucket=bucket, Prefix=key, MaxKeys=1)
    except (ConnectionError, HTTPClientError) as error:
        # The request's URL follows the colon, with the key escaped beyond redaction.
        cause = str(error).partition(": ")[0]
        endpoint = redact_secrets(fs.s3.meta.endpoint_url)
        raise UnavailableError(
            f"{name}: {cause}: {endpoint}. Check the network, and AWS_ENDPOINT_URL if it is set."
        ) from None
    except FileNotFoundError:
        raise InputError(f"{name}: there is no bucket named {bucket}.") from None
    except (BotoCoreError, PermissionError) as error:
        if isinstance(error, PermissionError) and fs.isfile(path):
            return  # a file may be readable in a bucket that cannot be listed
        raise InputError(
            f"{name}: {error}. Give credentials that may read it, {CREDENTIALS_HINT}"
        ) from None
