import pytest

from berth_scheduler.errors import BerthError
from berth_scheduler.runtime.listening import Address, listen


@pytest.mark.parametrize(
    ("text", "host", "shown"),
    [(":80", "0.0.0.0", "0.0.0.0:80"), ("[::1]:80", "::1", "[::1]:80"), ("a:80", "a", "a:80")],
)
def test_an_address_is_shown_as_a_url_needs_it(text, host, shown):
    address = Address.parse(text, "--listen")
    assert (address, str(address)) == ((host, 80), shown)


def test_a_port_that_is_taken_is_named():
    with listen(Address("127.0.0.1", 0)) as taken:
        address = Address(*taken.getsockname())
        with pytest.raises(BerthError, match=f"^cannot listen on 127.0.0.1:{address.port}: "):
            listen(address)
