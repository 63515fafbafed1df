import socket
import urllib.request

import pytest
from prometheus_client import CollectorRegistry

from berth_scheduler.errors import BerthError
from berth_scheduler.runtime.health import serve_health
from berth_scheduler.runtime.listening import Address, listen


@pytest.mark.parametrize(
    ("text", "host", "shown"),
    [("[::1]:80", "::1", "[::1]:80"), ("a:80", "a", "a:80")],
)
def test_an_address_is_shown_as_a_url_needs_it(text, host, shown):
    address = Address.parse(text, "--listen")
    assert (address, str(address)) == ((host, 80), shown)


@pytest.mark.parametrize("ipv6", [True, False])
def test_an_empty_host_listens_on_every_address_family_that_the_machine_has(ipv6, monkeypatch):
    if ipv6 and not socket.has_dualstack_ipv6():
        pytest.skip("this machine has no IPv6")
    monkeypatch.setattr(socket, "has_dualstack_ipv6", lambda: ipv6)
    address, direct = Address.parse(":0", "--listen"), urllib.request.ProxyHandler({})
    with serve_health(address, CollectorRegistry(), live=lambda: None, ready=lambda: None) as port:
        for host in ["127.0.0.1", "[::1]"][: 1 + ipv6]:
            answer = urllib.request.build_opener(direct).open(f"http://{host}:{port}/livez")
            assert answer.read() == b"ok\n"


def test_a_port_that_is_taken_is_named():
    with listen(Address("127.0.0.1", 0)) as taken:
        address = Address(*taken.getsockname())
        with pytest.raises(BerthError, match=f"^cannot listen on 127.0.0.1:{address.port}: "):
            listen(address)
