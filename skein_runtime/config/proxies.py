"""Which proxy a request goes through. The variables are read as curl reads them."""

import os
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.request import getproxies

from attrs import field, frozen
from httpx2 import URL


@frozen
class Proxy:
    url: str = field(repr=False)  # it may hold a password
    source: str  # for people: the variable that names it

    def __str__(self) -> str:
        scheme, _, rest = self.url.partition("://")
        return f"{scheme}://{rest.rpartition('@')[2]}"


def proxy_for(url: URL) -> Proxy | None:
    """Unlike curl, it never sends a request for this machine through a proxy."""
    proxies = getproxies()
    entries = proxies.get("no", "").lower().replace(",", " ").split()
    if any(
        _covers(entry, url) for entry in ("localhost", "127.0.0.0/8", "::1", "0.0.0.0", *entries)
    ):
        return None
    for scheme in (url.scheme, "all"):
        if given := proxies.get(scheme, "").strip():
            names = (f"{scheme}_proxy", f"{scheme}_proxy".upper())
            source = next(filter(os.environ.get, names), "the system's settings")
            return Proxy(given if "://" in given else f"http://{given}", source)
    return None


def _covers(entry: str, url: URL) -> bool:
    """Whether an entry of no_proxy, a domain, an address or a range, stands for this URL."""
    host = url.host.rstrip(".")
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry.strip("[]"), strict=False)
    # curl knows no scheme, port or leading * here, but other programs do, and people write them.
    port = url.port or {"http": 80, "https": 443}.get(url.scheme)
    domain = entry.removeprefix(f"{url.scheme}://").removesuffix(f":{port}").lstrip("*").strip(".")
    return entry == "*" or host == domain or host.endswith(f".{domain}")
