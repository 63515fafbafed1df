import random
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store, VerificationError

from berth_scheduler.controller.certificates import issue, renew

HOST = "berth-webhook.berth-system.svc"
START = datetime(2030, 1, 1, tzinfo=UTC)
DAY = timedelta(days=1)


def step(secret, now=START, *, published=None, lifetime=90 * DAY, host=HOST):
    published = secret.get("ca.crt", b"") if published is None else published
    return renew(secret, published=published, host=host, now=now, lifetime=lifetime)


def trusted(certificate, bundle, now, host=HOST):
    policy = PolicyBuilder().store(Store(x509.load_pem_x509_certificates(bundle))).time(now)
    try:
        policy.build_server_verifier(x509.DNSName(host)).verify(
            x509.load_pem_x509_certificate(certificate), []
        )
    except VerificationError:
        return False
    return True


def test_a_fresh_secret_is_left_alone():
    secret = step({})
    assert step(secret, START + 44 * DAY) == secret


def test_a_certificate_is_good_for_its_host_only_and_despite_clock_skew():
    secret = step({})
    assert trusted(secret["tls.crt"], secret["ca.crt"], START - timedelta(minutes=4))
    assert not trusted(secret["tls.crt"], secret["ca.crt"], START, "other.berth-system.svc")


@pytest.mark.parametrize("seed", range(5))
def test_what_is_served_is_trusted_even_if_either_side_lags(seed):
    rng = random.Random(seed)
    now, secret, served = START, step({}), set()
    for _ in range(300):
        now += rng.uniform(0.1, 4) * DAY
        before, secret = secret, step(secret, now, lifetime=rng.choice([60, 90, 400]) * DAY)
        assert trusted(secret["tls.crt"], before["ca.crt"], now)
        assert trusted(before["tls.crt"], secret["ca.crt"], now)
        assert secret["ca.crt"].count(b"BEGIN") <= 16
        served.add(secret["tls.key"])
    assert len(served) > 4


def test_a_successor_is_not_served_until_its_authority_is_published():
    first = step({})
    staged = step(first, START + 46 * DAY)
    late = START + 80 * DAY
    assert step(staged, late, published=first["ca.crt"])["tls.crt"] == first["tls.crt"]
    assert step(staged, late)["tls.crt"] == staged["next.crt"]


@pytest.mark.parametrize("key", ["ca.crt", "tls.crt", "tls.key"])
@pytest.mark.parametrize("damage", ["empty", "garbage", "foreign"])
def test_a_damaged_secret_is_repaired(key, damage):
    other = step({})
    damaged = step({}) | {key: {"empty": b"", "garbage": b"\xff", "foreign": other[key]}[damage]}
    repaired = step(damaged)
    assert repaired["tls.key"] != damaged["tls.key"]
    assert trusted(repaired["tls.crt"], repaired["ca.crt"], START)
    assert step(repaired) == repaired


def test_after_a_long_outage_only_the_new_authority_is_trusted():
    late = START + 1000 * DAY
    secret = step(step(step({}), START + 50 * DAY), late)
    assert trusted(secret["tls.crt"], secret["ca.crt"], late)
    assert secret["ca.crt"].count(b"BEGIN") == 1


def test_a_renamed_service_gets_a_new_certificate():
    secret = step(step({}), host="hook.other.svc")
    assert trusted(secret["tls.crt"], secret["ca.crt"], START, "hook.other.svc")


def test_addresses_are_not_written_as_names():
    certificate = x509.load_pem_x509_certificate(issue(["localhost", "::1"], START).certificate)
    names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert [type(name) for name in names] == [x509.DNSName, x509.IPAddress]
