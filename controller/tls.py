"""Mutual TLS: a folder with the authority's certificate, and one party's certificate and key."""

import ssl
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Self

import grpc

from flowshift.controller.errors import InputError
from flowshift.controller.roles import Role, roles_of

if TYPE_CHECKING:
    from cryptography.x509 import Certificate

AUTHORITY, CERTIFICATE, KEY = "ca.pem", "certificate.pem", "key.pem"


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

    def for_server(self) -> grpc.ServerCredentials:
        own = [(self.key, self.certificate)]
        return grpc.ssl_server_credentials(own, self.authority, require_client_auth=True)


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
