"""A private certificate authority, for the controllers and workers of one site."""

import os
import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from flowshift.controller.errors import InputError
from flowshift.controller.roles import Role, roles_of
from flowshift.controller.tls import AUTHORITY, CERTIFICATE, KEY, REVOKED, revocation_lists

FOLDER = "authority"
#: A subfolder with every certificate issued to each name, since renewing does not revoke any.
_ISSUED = "issued"
_LIFETIME = timedelta(days=3650)
_CLOCK_SKEW = timedelta(hours=1)
_LONGEST_COMMON_NAME = 64
_PEM = serialization.Encoding.PEM
_USES = {
    # Without CLIENT_AUTH, no server takes it from a caller, whether or not it knows of roles.
    Role.SERVE: [ExtendedKeyUsageOID.SERVER_AUTH],
    # A controller serves its metrics and health checks.
    Role.CONTROL: [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH],
    Role.READ: [ExtendedKeyUsageOID.CLIENT_AUTH],
    Role.PEER: [ExtendedKeyUsageOID.CLIENT_AUTH],
}


def subject_for(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        if host == FOLDER or not re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63}){0,15}", host, re.ASCII):
            raise InputError(f"expected a host name or an IP address, not '{host}'") from None
        return x509.DNSName(host)


class Authority:
    """The authority in the folder `site`. It is created if there is none yet."""

    def __init__(self, site: Path) -> None:
        self._site, self.folder = site, site / FOLDER
        self.is_new = not any((self.folder / name).exists() for name in (AUTHORITY, KEY))
        if self.is_new:
            self._create()
        try:
            self._certificate = x509.load_pem_x509_certificate(
                (self.folder / AUTHORITY).read_bytes()
            )
            key = serialization.load_pem_private_key((self.folder / KEY).read_bytes(), None)
        except (OSError, TypeError, ValueError) as error:
            raise InputError(f"{self.folder}: cannot read the authority: {error}") from error
        if (
            not isinstance(key, ec.EllipticCurvePrivateKey)
            or key.public_key() != self._certificate.public_key()
        ):
            raise InputError(f"{self.folder}: {KEY} is not the elliptic-curve key of {AUTHORITY}")
        self._key = key

    def usual_role(self, host: str) -> Role:
        """The role of the name's certificate. Without one, a machine's name means a worker."""
        with suppress(OSError, ValueError, x509.InvalidVersion):
            pem = (self._site / host / CERTIFICATE).read_bytes()
            if len(roles := roles_of(x509.load_pem_x509_certificate(pem))) == 1:
                return roles.pop()
        return Role.SERVE if host == "localhost" or set(host) & set(".:") else Role.CONTROL

    def issue(self, host: str, lifetime: timedelta, role: Role | None = None) -> Path:
        """Makes or renews the host's folder."""
        role = role or self.usual_role(host)
        key = ec.generate_private_key(ec.SECP256R1())
        names = [subject_for(host), x509.UniformResourceIdentifier(role.uri)]
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        certificate = (
            _draft(host, key, lifetime)
            .issuer_name(self._certificate.subject)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(x509.SubjectAlternativeName(names), critical=False)
            .add_extension(x509.ExtendedKeyUsage(_USES[role]), critical=False)
            .add_extension(issuer, critical=False)
            .sign(self._key, hashes.SHA256())
        )
        record = self.folder / _ISSUED / f"{host}.pem"
        record.parent.mkdir(exist_ok=True)
        issued = [*self._issued_to(host), certificate]
        _write(record, b"".join(each.public_bytes(_PEM) for each in issued), mode=0o644)
        _store(self._site / host, key, {AUTHORITY: self._certificate, CERTIFICATE: certificate})
        if (revoked := self.folder / REVOKED).exists():
            _write(self._site / host / REVOKED, revoked.read_bytes(), mode=0o644)
        return self._site / host

    def revoke(self, hosts: Sequence[str]) -> dict[str, int]:
        """Lists all their certificates in every folder, and says how many each host had."""
        now = datetime.now(UTC)
        entries = {
            each.serial_number: each for old in revocation_lists(self.folder) for each in old
        }
        issued = {host: self._issued_to(host) for host in hosts}
        for host, certificates in issued.items():
            if not certificates:
                raise InputError(f"{self._site} has no certificate for '{host}'")
            for number in (each.serial_number for each in certificates):
                entry = x509.RevokedCertificateBuilder(number).revocation_date(now).build()
                entries.setdefault(number, entry)
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        revoked = (
            x509.CertificateRevocationListBuilder(revoked_certificates=list(entries.values()))
            .issuer_name(self._certificate.subject)
            .last_update(now - _CLOCK_SKEW)
            .next_update(now + _LIFETIME)
            .add_extension(x509.CRLNumber(len(entries)), critical=False)
            .add_extension(issuer, critical=False)
            .sign(self._key, hashes.SHA256())
        )
        for file in self._site.glob(f"*/{AUTHORITY}"):
            _write(file.with_name(REVOKED), revoked.public_bytes(_PEM), mode=0o644)
        return {host: len(certificates) for host, certificates in issued.items()}

    def _issued_to(self, host: str) -> list[x509.Certificate]:
        found = []
        for file in (self.folder / _ISSUED / f"{host}.pem", self._site / host / CERTIFICATE):
            with suppress(FileNotFoundError, ValueError, x509.InvalidVersion):
                found += x509.load_pem_x509_certificates(file.read_bytes())
        return list(dict.fromkeys(found))

    def _create(self) -> None:
        key, name = ec.generate_private_key(ec.SECP256R1()), "Flowshift authority"
        signs_certificates = x509.KeyUsage(
            key_cert_sign=True,
            crl_sign=True,
            digital_signature=False,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            encipher_only=False,
            decipher_only=False,
        )
        certificate = (
            _draft(name, key, _LIFETIME)
            .issuer_name(_named(name))
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(signs_certificates, critical=True)
            .sign(key, hashes.SHA256())
        )
        _store(self.folder, key, {AUTHORITY: certificate})


def _named(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name[:_LONGEST_COMMON_NAME])])


def _draft(
    name: str, key: ec.EllipticCurvePrivateKey, lifetime: timedelta
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(_named(name))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + lifetime)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _store(
    folder: Path, key: ec.EllipticCurvePrivateKey, certificates: dict[str, x509.Certificate]
) -> None:
    secret = key.private_bytes(
        _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    folder.mkdir(parents=True, exist_ok=True)
    _write(folder / KEY, secret, mode=0o600)
    for name, certificate in certificates.items():
        _write(folder / name, certificate.public_bytes(_PEM), mode=0o644)


def _write(file: Path, content: bytes, mode: int) -> None:
    """Nobody else can read it at any moment, unless `mode` says so."""
    with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as draft:
        draft.write(content)
        draft.flush()
        os.fchmod(draft.fileno(), mode)
        os.fsync(draft.fileno())
    Path(draft.name).replace(file)
