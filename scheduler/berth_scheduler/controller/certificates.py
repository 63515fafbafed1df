"""Make an admission server's certificate, and decide when to replace it. No I/O and no clock.

Every certificate has an authority of its own, whose key is thrown away after one signature. So
there is no long-lived key to guard, and only one kind of renewal. It takes two steps, because the
API server must trust a certificate before any replica serves it:

    half of its life    stage a successor, and add the successor's authority to the bundle
    two thirds          serve the successor
    the end             drop the old authority from the bundle
"""

import ipaddress
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID
from cryptography.x509.verification import PolicyBuilder, Store, VerificationError

# Keys of the Secret.
BUNDLE = "ca.crt"
CERTIFICATE, KEY = "tls.crt", "tls.key"
NEXT_CERTIFICATE, NEXT_KEY = "next.crt", "next.key"

DEFAULT_LIFETIME = timedelta(days=90)
# Certificates are backdated, since the API server's clock may be behind ours.
CLOCK_SKEW = timedelta(minutes=5)


@dataclass(frozen=True)
class Issued:
    """A serving certificate, its key and the authority that signed it, all as PEM."""

    authority: bytes
    certificate: bytes
    key: bytes


def issue(hosts: Sequence[str], now: datetime, lifetime: timedelta = DEFAULT_LIFETIME) -> Issued:
    """Make a certificate for `hosts`, which are DNS names or IP addresses."""
    signer, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    signer_id = x509.SubjectKeyIdentifier.from_public_key(signer.public_key())
    issuer = _name(f"Berth authority {signer_id.digest.hex()[:12]}")

    def start(subject: x509.Name, owner: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
        return (
            x509.CertificateBuilder(
                issuer_name=issuer,
                subject_name=subject,
                public_key=owner.public_key(),
                serial_number=x509.random_serial_number(),
            )
            .not_valid_before(now - CLOCK_SKEW)
            .not_valid_after(now + lifetime)
        )

    signs_certificates = x509.KeyUsage(
        digital_signature=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=True,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    authority = (
        start(issuer, signer)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_certificates, critical=True)
        .add_extension(signer_id, critical=False)
        .sign(signer, hashes.SHA256())
    )
    certificate = (
        start(_name("Berth"), key)
        .add_extension(x509.SubjectAlternativeName(map(_host, hosts)), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(signer_id),
            critical=False,
        )
        .sign(signer, hashes.SHA256())
    )
    return Issued(
        authority=authority.public_bytes(Encoding.PEM),
        certificate=certificate.public_bytes(Encoding.PEM),
        key=key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()),
    )


def renew(
    secret: Mapping[str, bytes], *, published: bytes, host: str, now: datetime, lifetime: timedelta
) -> dict[str, bytes]:
    """Return what the Secret should hold at `now`. Whatever is damaged or expired is replaced.

    `published` is the bundle that the API server has been given so far.
    """
    authorities = [each for each in _parse(secret.get(BUNDLE)) if each.not_valid_after_utc > now]
    bundle = b"".join(each.public_bytes(Encoding.PEM) for each in authorities)
    serving = _usable(secret.get(CERTIFICATE), secret.get(KEY), authorities, host, now)
    staged = _usable(secret.get(NEXT_CERTIFICATE), secret.get(NEXT_KEY), authorities, host, now)

    if staged and (not serving or (published == bundle and _is_due(staged, serving, now))):
        return {BUNDLE: bundle, CERTIFICATE: secret[NEXT_CERTIFICATE], KEY: secret[NEXT_KEY]}
    if not serving:
        first = issue([host], now, lifetime)
        return {BUNDLE: bundle + first.authority, CERTIFICATE: first.certificate, KEY: first.key}

    kept = {BUNDLE: bundle, CERTIFICATE: secret[CERTIFICATE], KEY: secret[KEY]}
    if staged:
        return kept | {NEXT_CERTIFICATE: secret[NEXT_CERTIFICATE], NEXT_KEY: secret[NEXT_KEY]}
    # Both ends are checked because `lifetime` may have changed since the certificate was made.
    if _age(serving, now) < lifetime / 2 < serving.not_valid_after_utc - now:
        return kept
    successor = issue([host], now, lifetime)
    return kept | {
        BUNDLE: bundle + successor.authority,
        NEXT_CERTIFICATE: successor.certificate,
        NEXT_KEY: successor.key,
    }


def _is_due(staged: x509.Certificate, serving: x509.Certificate, now: datetime) -> bool:
    """Whether a third of the time in which both are valid has passed."""
    end = min(staged.not_valid_after_utc, serving.not_valid_after_utc)
    return 2 * _age(staged, now) >= end - now


def _usable(
    pem: bytes | None,
    key: bytes | None,
    authorities: list[x509.Certificate],
    host: str,
    now: datetime,
) -> x509.Certificate | None:
    """The certificate, if a client that trusts `authorities` would accept it with this key."""
    try:
        certificate = x509.load_pem_x509_certificate(pem or b"")
        verifier = PolicyBuilder().store(Store(authorities)).time(now)
        verifier.build_server_verifier(_host(host)).verify(certificate, [])
        public_key = load_pem_private_key(key or b"", password=None).public_key()
    except (ValueError, TypeError, VerificationError):
        return None
    return certificate if public_key == certificate.public_key() else None


def _parse(bundle: bytes | None) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(bundle or b"")
    except ValueError:
        return []


def _age(certificate: x509.Certificate, now: datetime) -> timedelta:
    return now - certificate.not_valid_before_utc - CLOCK_SKEW


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _host(host: str) -> x509.DNSName | x509.IPAddress:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
