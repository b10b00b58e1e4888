"""Redact secrets and local paths from the text that a report displays."""

import posixpath
import re
from collections.abc import Callable
from urllib.parse import quote

from aeke.store.manifest import Manifest
from aeke.store.redaction import redact_secrets
from aeke.store.workspace import Workspace

Redactor = Callable[[str], str]
MAX_VERSIONS = 60  # whose input paths are redacted


def create_redactor(manifest: Manifest) -> Redactor:
    """Return a function that removes URL secrets and the workspace's and inputs' directories.

    Do not apply it to ids, which a saved verdict must repeat exactly. Apply it before truncating,
    because the userinfo of a truncated URL is not recognized.
    """
    history = Workspace(manifest.root).list_history(MAX_VERSIONS)
    manifests = [manifest, *(entry.manifest for entry in history)]
    origins = (report.get("origin") for each in manifests for report in each.read_metadata.reports)
    urls = [manifest.root.url, *(origin["url"] for origin in origins if origin)]
    # A web URL is no local path, and a curator needs it whole to identify a source.
    paths = (redact_secrets(url) for url in urls if not url.startswith(("http://", "https://")))
    directories = {posixpath.dirname(path).rstrip("/") for path in paths}
    directories = {name for name in directories if name and not name.endswith(":")}
    if not directories:
        return redact_secrets
    spellings = sorted({*directories, *map(quote, directories)}, key=len, reverse=True)
    pattern = re.compile(rf"(?<![\w.-])(?:{'|'.join(map(re.escape, spellings))})(?![\w-])")
    return lambda text: pattern.sub("…", redact_secrets(text))
