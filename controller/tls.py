"""Mutual TLS: a folder with the authority's certificate, and one party's certificate and key."""

import re
import ssl
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Self

import grpc

from flowshift.controller.errors import InputError
from flowshift.controller.roles import Role, roles_of

if TYPE_CHECKING:
    from cryptography.x509 import Certificate, CertificateRevocationList

AUTHORITY, CERTIFICATE, KEY = "ca.pem", "certificate.pem", "key.pem"
#: It is there only once a certificate has been revoked.
REVOKED = "crl.pem"
FILES = (AUTHORITY, CERTIFICATE, KEY, REVOKED)


class OutOfDateError(InputError):
    """A certificate has expired, or is not valid yet."""


@dataclass(frozen=True)
class Validity:
    """The time in which every certificate of a chain is valid."""

    start: datetime
    end: datetime

    @classmethod
    def of(cls, chain: Sequence["Certificate"]) -> Self:
        return cls(
            max(certificate.not_valid_before_utc for certificate in chain),
            min(certificate.not_valid_after_utc for certificate in chain),
        )

    def fault(self, now: datetime) -> str | None:
        """Words to follow the file's name."""
        if self.end < now:
            return f"expired on {self.end:%F at %R} UTC"
        if now < self.start:
            return f"is not valid before {self.start:%F at %R} UTC"
        return None


@dataclass(frozen=True, repr=False)
class Identity:
    authority: bytes
    certificate: bytes
    key: bytes

    @classmethod
    def read(cls, folder: Path) -> Self:
        """gRPC would only say that the connection failed, so the files are tried here."""
        identity = cls(*(_read_pem(folder / name) for name in (AUTHORITY, CERTIFICATE, KEY)))
        server_context(folder)
        _check_dates(folder / AUTHORITY, identity.authority)
        _check_dates(folder / CERTIFICATE, identity.certificate)
        return identity

    def roles(self) -> set[Role]:
        from cryptography import x509  # Slow to import.

        return roles_of(x509.load_pem_x509_certificates(self.certificate)[0])

    def for_client(self) -> grpc.ChannelCredentials:
        return grpc.ssl_channel_credentials(self.authority, self.key, self.certificate)


def renewing_server_credentials(folder: Path) -> grpc.ServerCredentials:
    """Each handshake uses the latest files that were valid."""

    def read() -> grpc.ServerCertificateConfiguration:
        own = Identity.read(folder)
        return grpc.ssl_server_certificate_configuration(
            [(own.key, own.certificate)], own.authority
        )

    latest = read()

    def renew() -> grpc.ServerCertificateConfiguration:
        nonlocal latest
        with suppress(InputError):
            latest = read()
        return latest

    return grpc.dynamic_ssl_server_credentials(latest, renew, require_client_authentication=True)


def is_revoked(folder: Path, certificate: "Certificate") -> bool:
    return any(
        each.issuer == certificate.issuer
        and each.get_revoked_certificate_by_serial_number(certificate.serial_number) is not None
        for each in revocation_lists(folder)
    )


def revocation_lists(folder: Path) -> list["CertificateRevocationList"]:
    """They are as trusted as the authority's file, so their signatures and dates do not matter."""
    from cryptography import x509  # Slow to import.

    if not (file := folder / REVOKED).exists():
        return []
    texts = re.findall(rb"-----BEGIN X509 CRL-----.*?-----END X509 CRL-----", _read_pem(file), re.S)
    try:
        return [x509.load_pem_x509_crl(text) for text in texts or [b""]]
    except (ValueError, x509.InvalidVersion):
        raise InputError(f"{file}: cannot read a revocation list from it") from None


def server_context(folder: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.verify_mode = ssl.CERT_REQUIRED
    try:
        context.load_verify_locations(folder / AUTHORITY)
        context.load_cert_chain(folder / CERTIFICATE, folder / KEY, password="")
    except OSError as error:
        raise InputError(
            f"{folder}: needs {AUTHORITY}, and a {CERTIFICATE} with its unencrypted {KEY}: {error}"
        ) from error
    return context


def _check_dates(file: Path, pem: bytes) -> None:
    """Any one of the authorities will do, but a party's chain counts whole."""
    from cryptography import x509  # Slow to import.

    try:
        certificates = x509.load_pem_x509_certificates(pem)
    except (ValueError, x509.InvalidVersion) as error:
        raise InputError(f"{file}: cannot read a certificate from it: {error}") from error
    chains = [[each] for each in certificates] if file.name == AUTHORITY else [certificates]
    now, validities = datetime.now(UTC), [Validity.of(chain) for chain in chains]
    if all(each.fault(now) for each in validities):
        first = validities[0]
        advice = "see `flowshift certificates`" if first.end < now else "check the clock"
        raise OutOfDateError(f"{file} {first.fault(now)}; {advice}")


def _read_pem(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}; `flowshift certificates` makes it") from error
