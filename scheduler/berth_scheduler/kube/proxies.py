"""Which proxy leads to the API server, by Go's rules. Python's own differ in most details."""

from collections.abc import Mapping
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from berth_scheduler.errors import BerthError


def proxy_for(server: str, proxy_url: str, environment: Mapping[str, str]) -> str | None:
    """`proxy_url` is the kubeconfig's, to which no exception applies."""

    def variable(name: str) -> str:
        return environment.get(name.upper()) or environment.get(name.lower(), "")

    url = urlsplit(server)
    proxy, host = proxy_url, url.hostname or ""
    if not proxy:
        port = url.port or (443 if url.scheme == "https" else 80)
        proxy = variable(f"{url.scheme}_proxy")
        if not proxy or _is_exempt(host, port, variable("no_proxy")):
            return None
        proxy = proxy if "://" in proxy else f"http://{proxy}"
    if urlsplit(proxy).scheme not in ("http", "https"):
        raise BerthError("the proxy must be an http:// or https:// one; SOCKS is not supported")
    return proxy


def _is_exempt(host: str, port: int, no_proxy: str) -> bool:
    address = _address(host)
    if host == "localhost" or (address and address.is_loopback):
        return True
    entries = filter(None, (each.strip().lower() for each in no_proxy.split(",")))
    return any(_matches(entry, host, port) for entry in entries)


def _matches(entry: str, host: str, port: int) -> bool:
    address = _address(host)
    if entry == "*":
        return True
    if "/" in entry:
        with suppress(ValueError):
            return address is not None and address in ip_network(entry, strict=False)
        return False
    name, colon, wanted_port = entry.rpartition(":")
    if not colon or _address(entry):
        name, wanted_port = entry, ""
    if wanted_port not in ("", str(port)):
        return False
    if address:
        return address == _address(name.strip("[]"))
    # With a leading dot it means only the names under the domain.
    name = name[1:] if name.startswith("*.") else name
    return bool(name) and (host == name or host.endswith("." + name.removeprefix(".")))


def _address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(text)
    except ValueError:
        return None
