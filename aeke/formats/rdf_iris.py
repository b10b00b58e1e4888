"""Keep relative IRIs relative through a parser that has to resolve them.

An id must not depend on the file's path. So IRIs are resolved against a placeholder base, which
is deep enough to record each `../`, and the base is then removed again.
"""

import re

MAX_PARENT_STEPS = 16  # more `../` than this reach the root. Each step lengthens every relative IRI
_SCHEME, _SEGMENT, _DOCUMENT = "aeke-7c1e:", "!/", "!document!"
_ROOT = f"{_SCHEME}//!/"
_DIRECTORY = _ROOT + _SEGMENT * (MAX_PARENT_STEPS + 1)
BASE_IRI = _DIRECTORY + _DOCUMENT

# Each resolved prefix and its relative form, the longest first. NUL, which N-Quads text escapes,
# marks a possible `./`, which is kept only where it is needed.
_REPLACEMENTS = [
    (f"<{_DIRECTORY}", "<\0"),
    *(
        (f"<{_DIRECTORY.removesuffix(_SEGMENT * steps)}", "<" + "../" * steps)
        for steps in range(1, MAX_PARENT_STEPS + 1)
    ),
    (f"<{_ROOT}", "</"),
    (f"<{_SCHEME}", "<"),
]
# Without `./`, these would mean the document, the root, or an IRI with a scheme.
_NEEDS_DOT = re.compile(rb"\0(?=[>?#/]|[^/?#>:]*+:)")


def restore_relative_iris(statements: bytes) -> bytes:
    """Return N-Quads text with each IRI that was resolved against BASE_IRI relative again."""
    for resolved, relative in _REPLACEMENTS:
        if f"<{_SCHEME}".encode() not in statements:
            break
        statements = statements.replace(resolved.encode(), relative.encode())
    if b"\0" not in statements:
        return statements
    statements = statements.replace(f"\0{_DOCUMENT}".encode(), b"")
    return _NEEDS_DOT.sub(b"./", statements).translate(None, b"\0")


def is_resolved(iri: str) -> bool:
    """Return whether `iri` is a relative IRI that was resolved against BASE_IRI."""
    return iri.startswith(_SCHEME)
