"""The addresses that Berth listens on."""

import socket
from typing import NamedTuple, Self

from berth_scheduler.errors import BerthError


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str, option: str) -> Self:
        """Read the HOST:PORT given to `option`. An empty host means every interface."""
        host, colon, port = text.rpartition(":")
        if not (colon and port.isdecimal() and len(port) <= 5 and int(port) <= 65535):
            raise BerthError(f'{option} must be HOST:PORT, not "{text}"')
        return cls(
            host.strip("[]") or ("::" if socket.has_dualstack_ipv6() else "0.0.0.0"), int(port)
        )

    @property
    def everywhere(self) -> bool:
        return self.host in ("0.0.0.0", "::")

    @property
    def family(self) -> socket.AddressFamily:
        return socket.AF_INET6 if ":" in self.host else socket.AF_INET

    def __str__(self) -> str:
        host = f"[{self.host}]" if self.family is socket.AF_INET6 else self.host
        return f"{host}:{self.port}"


def listen(address: Address) -> socket.socket:
    try:
        both = address.host == "::" and socket.has_dualstack_ipv6()
        return socket.create_server(address, family=address.family, dualstack_ipv6=both)
    except (OSError, TypeError) as error:  # A host name that cannot be encoded is a TypeError.
        raise BerthError(f"cannot listen on {address}: {error}") from error
