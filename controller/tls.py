"""Mutual TLS: a folder with the authority's certificate, and one party's certificate and key."""

import ssl
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import grpc

from flowshift.controller.errors import InputError

AUTHORITY, CERTIFICATE, KEY = "ca.pem", "certificate.pem", "key.pem"


class OutOfDateError(InputError):
    """A certificate has expired, or is not valid yet."""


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
    now, faults = datetime.now(UTC), []
    for certificate in certificates:
        start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
        if end < now:
            faults.append(f"expired on {end:%F at %R} UTC; see `flowshift certificates`")
        elif now < start:
            faults.append(f"is not valid before {start:%F at %R} UTC; check the clock")
        elif file.name == AUTHORITY:
            return
    if faults:
        raise OutOfDateError(f"{file} {faults[0]}")


def _read_pem(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}; `flowshift certificates` makes it") from error
