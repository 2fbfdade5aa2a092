"""Filling in the templates. Whatever goes in is escaped, so a user's text stays text."""

from functools import cache
from typing import Any, cast

from jinja2 import Environment, PackageLoader, StrictUndefined

from . import figures


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader(str(__package__)),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    cast(dict[str, Any], environment.filters).update(
        figure=figures.figure,
        share=figures.share,
        size=figures.size,
        counted=figures.counted,
        whole="{:,.0f}".format,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def page(template: str, **values: Any) -> bytes:
    """A file's name need not be valid Unicode."""
    return _templates().get_template(template).render(values).encode(errors="replace")
