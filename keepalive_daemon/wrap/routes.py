"""Gives each of a run's Gemini providers a way through the proxy."""

import re
from collections.abc import Mapping

from ..config import Proxy

# A URL with a login, a query or a variable in it cannot be split into an upstream and a path.
_PLAIN_URL = re.compile(r"(https?://[\w.:\[\]-]+)((?:/[\w.~%@:+-]*)*)", re.ASCII)


def through_proxy(base_urls: Mapping[str, str], standing: Proxy, port: int) -> tuple[dict[str, str], Proxy]:
    """The providers' new base URLs, and the options of a proxy on `port` that leads to their old ones."""
    routed, upstreams = {}, {}
    for provider, url in sorted(base_urls.items()):
        # A route to the user's standing proxy is followed to its end: this run has its own.
        detour = re.fullmatch(rf"http://(?:127\.0\.0\.1|localhost):{standing.port}/([^/]+)(.*)", url)
        if detour and detour[1] in standing.upstreams:
            url = standing.upstreams[detour[1]] + detour[2]
        if plain := _PLAIN_URL.fullmatch(url):
            name = re.sub(r"[^A-Za-z0-9-]", lambda found: f"_{ord(found[0]):x}_", provider)
            upstreams[name] = plain[1]
            routed[provider] = f"http://127.0.0.1:{port}/{name}{plain[2]}"
    return routed, Proxy(port if routed else None, upstreams)
