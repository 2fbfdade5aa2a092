"""What installed packages offer."""

from functools import cache

from xdsl.universe import Universe


@cache
def installed_plugins() -> Universe:
    """The dialects and passes of xDSL, of xasc, and of any other installed plug-in."""
    return Universe.get_multiverse()
