"""Remove credentials from the URLs in a text, before it is displayed or stored."""

import logging
import re
from urllib.parse import unquote_plus

# An allowlist, because a server can give its token parameter any name.
PUBLIC_PARAMETERS = frozenset(
    re.findall(
        r"\w+",
        """action article branch chapter curid dataset date diff doi download edition entity format
        gid hl id ids isbn issn item l lang language limit line locale month name offset oldid
        output p page pageid pmid property q qid query raw ref rev revision row search section
        sheet term title titles type uselang v version versionid view volume year""",
    )
)
# In these, the text before `@` is a container or a repository, and not a credential.
_CONTAINER_SCHEMES = ("abfs", "abfss", "az", "wasb", "wasbs")
_SCHEMES_WITHOUT_USERINFO = ("file", "local", "memory", "github", "zip", "tar")

# In these, `;` is part of a file's name.
_STORAGE_SCHEMES = (*_CONTAINER_SCHEMES, *_SCHEMES_WITHOUT_USERINFO, "s3", "s3a", "gs", "gcs")

# pathlib collapses `https://` to `https:/`.
_SCHEME = r"(?P<scheme>[a-z][a-z0-9+]{0,30}://|(?:https?|s?ftp):/)"
# The rest of a password: up to the last `@` before the URL ends or its query starts.
_PASSWORD_SUFFIX = r"""(?: (?: (?! :// | [?\#][\w.%-]+= ) [^\s"<>] ){0,2048} @ )"""
_USERINFO = re.compile(
    _SCHEME
    + rf"""(?P<userinfo>
        # A colon that starts no port starts a password, which may hold any unescaped character.
        [^\s/:?\#\[]*+ : (?! \d+ (?:[/?\#\s:,)"'] | $) | [\s:] | // )
            (?: (?!://) [^@\n] ){{0,2048}}+ @ {_PASSWORD_SUFFIX}?
        # A port and a path with `@` cannot be told from a password that starts with digits.
        | [^\s/:?\#\[]*+ : \d+ (?=[/?\#]) {_PASSWORD_SUFFIX}
        | [^\s/?\#]* @
    )""",
    re.IGNORECASE | re.VERBOSE,
)
# Path parameters, as in `;jsessionid=`, and the properties of a connection string.
_SEMICOLON_PARAMETER = re.compile(r""";(?:\ ?\w[\w\ .-]{0,30}=(?:\{[^{}]*\})?)?[^\s;"<>]*""")
_SEMICOLON_URL = re.compile(
    rf"""(?P<base>(?:jdbc:|{_SCHEME})[^\s;"<>]*+)(?P<suffix>(?:{_SEMICOLON_PARAMETER.pattern})*+)""",
    re.IGNORECASE,
)
_QUERY = re.compile(
    # urllib3 reports a URL without its scheme and host.
    rf"(?P<base>(?:{_SCHEME}|url:\ /)"
    r"""(?: (?!::[a-z]\w{0,30}://) [^\s?\#"<>] | \ (?=[^\s?\#:]*\?[\w-]+=) )*+ )
    (?P<query> [?\#] (?:
        [^\s'"<>] | '(?=[\w%&])
        # An unescaped space, if another parameter follows it.
        | \ (?= (?:[^\s&:]*+\ ){0,8} [^\s&:]*+ &[\w-]+= )
    )*+ )?""",
    re.IGNORECASE | re.VERBOSE,
)
_STARTS_WITH_PARAMETER = re.compile(r"[?#][\w.%\[\]-]+=")
_TRAILING_PUNCTUATION = ".,:;)]}`"


def redact_secrets(text: str) -> str:
    """Return `text` without the userinfo and the non-public parameters of each URL in it.

    `text` is one URL, a chained fsspec URL, or any message. A parameter is public if its name is
    in PUBLIC_PARAMETERS and its value looks like neither a token nor a URL.
    """
    text = _QUERY.sub(_redact_query, _USERINFO.sub(_redact_userinfo, text))
    return _SEMICOLON_URL.sub(_redact_semicolon_parameters, text) if ";" in text else text


def redact_log_record(record: logging.LogRecord) -> bool:
    """A logging filter. An HTTP error's `repr` has the request's headers, so its `str` is used."""
    if isinstance(record.args, tuple):
        record.args = tuple(
            f"{type(value).__name__}: {value}" if isinstance(value, BaseException) else value
            for value in record.args
        )
    record.msg = redact_secrets(record.getMessage())
    record.args = ()
    record.exc_info = None
    return True


def _redact_semicolon_parameters(match: re.Match[str]) -> str:
    is_storage = (match["scheme"] or "").partition(":")[0].lower() in _STORAGE_SCHEMES
    if is_storage and "::" not in match["base"]:
        return match[0]
    suffix = match["suffix"].rstrip(_TRAILING_PUNCTUATION.replace("}", "'"))
    public_parameters = (
        parameter
        for parameter in _SEMICOLON_PARAMETER.findall(suffix)
        if "=" not in parameter or _is_public_parameter(parameter[1:])
    )
    return match["base"] + "".join(public_parameters) + match["suffix"].removeprefix(suffix)


def _redact_userinfo(match: re.Match[str]) -> str:
    scheme = match["scheme"].partition(":")[0].lower()
    if scheme in _SCHEMES_WITHOUT_USERINFO:
        return match[0]
    if scheme in _CONTAINER_SCHEMES and ":" not in match["userinfo"]:
        return match[0]
    return match["scheme"]


def _redact_query(match: re.Match[str]) -> str:
    suffix = (match["query"] or "").rstrip(_TRAILING_PUNCTUATION)
    punctuation = (match["query"] or "").removeprefix(suffix)
    is_web = (match["scheme"] or "http").lower().startswith("http")
    if not is_web and not _STARTS_WITH_PARAMETER.match(suffix):
        # `?` is a wildcard here, but a later URL of a chain may have a query.
        prefix, separator, chained = (suffix + punctuation).partition("::")
        return match["base"] + prefix + separator + _QUERY.sub(_redact_query, chained)
    query, _, fragment = suffix.partition("#")
    query = _keep_public_parameters(query.removeprefix("?"))
    if "=" in fragment:  # OAuth returns its tokens in the fragment
        fragment = _keep_public_parameters(fragment)
    elif "?" in suffix and f"?{query}#{fragment}" != suffix:
        fragment = ""  # it may be the rest of a token that holds an unescaped `#`
    keeps_separator = suffix == "#"  # as the IRI of a namespace does
    return "".join(
        (
            match["base"],
            f"?{query}" if query else "",
            f"#{fragment}" if fragment or keeps_separator else "",
            punctuation,
        )
    )


def _keep_public_parameters(query: str) -> str:
    return "&".join(filter(_is_public_parameter, query.split("&")))


def _is_public_parameter(parameter: str) -> bool:
    name, _, value = unquote_plus(parameter).partition("=")
    # A random token, such as the id in a sharing link, alternates between digits and letters.
    is_token = len(value) >= 20 and len(re.findall(r"\d[a-zA-Z]", value)) >= 2
    is_token &= name.lower() != "versionid"  # random too, but it only selects an object's version
    is_opaque = is_token or "=" in value or "://" in value
    return name.lower() in PUBLIC_PARAMETERS and not is_opaque
