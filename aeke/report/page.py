"""Render the templates, style, script and data as one self-contained HTML file."""

import base64
import hashlib
import json
import math
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from aeke.report.text import format_kind, format_percent, truncate_text

# They are concatenated in this order, and share one scope.
SCRIPTS = (
    *("graph.js", "verdict_store.js", "dom.js", "diagram.js", "detail.js", "list_view.js"),
    *("actions.js", "keyboard.js", "server.js", "main.js"),
)


@cache
def _load_templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("aeke.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"format_percent": format_percent, "format_kind": format_kind}
    environment.filters |= {"truncate_text": truncate_text}
    environment.filters |= {"format_count": "{:,}".format, "log10": math.log10}
    return environment


def render_page(overview: dict[str, Any], data: dict[str, Any], is_served: bool = False) -> bytes:
    """Return the page. `overview` is the templates' context, and `data` is the script's."""
    style = _read_asset("style.css")
    script = "\n".join(map(_read_asset, SCRIPTS))
    # The policy allows no other script, no conversion of text to markup, and no request elsewhere.
    policy = (
        f"default-src 'none'; style-src {_hash_for_csp(style)}; "
        f"script-src {_hash_for_csp(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    ) + "; connect-src 'self'" * is_served
    data = data | {"isServed": is_served}
    # Without a literal "<", no name can close the element that holds the data.
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
    verbatim = {"style": style, "script": script, "data": text, "policy": policy}
    page = _load_templates().get_template("page.html")
    context = {name: Markup(text) for name, text in verbatim.items()} | {"is_served": is_served}
    return page.render(overview | context).encode(errors="replace")


def render_notebook(info: dict[str, Any], suspects: list[dict[str, Any]]) -> str:
    return _load_templates().get_template("notebook.html").render(info=info, suspects=suspects)


def _read_asset(name: str) -> str:
    return files("aeke.report").joinpath("assets", name).read_text(encoding="utf-8")


def _hash_for_csp(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
