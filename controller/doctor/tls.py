"""The files of `worker.tls`."""

import stat
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from pathlib import Path
from shlex import join
from typing import TypeVar

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from flowshift.controller.doctor.checks import HostCheck
from flowshift.controller.doctor.findings import Finding, ok, problem, warning
from flowshift.controller.doctor.host import Host
from flowshift.controller.roles import Role, roles_of
from flowshift.controller.tls import AUTHORITY, CERTIFICATE, KEY, Validity

T = TypeVar("T")

_NOTICE = timedelta(days=30)
_REISSUE = "make new files with `flowshift certificates`, or get them from your own authority"
_MALFORMED = (ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion)


def files(host: Host) -> Iterator[Finding]:
    if not host.config or not host.worker.tls:
        return
    folder = (host.config.directory / host.worker.tls).absolute()
    ca_file, chain_file, key_file = (folder / name for name in (AUTHORITY, CERTIFICATE, KEY))
    authorities = _load(ca_file, x509.load_pem_x509_certificates, "certificate")
    chain = _load(chain_file, x509.load_pem_x509_certificates, "certificate")
    key = _load(key_file, _private_key, "private key without a password")
    yield from (each for each in (authorities, chain, key) if isinstance(each, Finding))

    if not isinstance(authorities, Finding):
        if not isinstance(chain, Finding):
            issuers = [ca for ca in authorities if any(_signed(each, ca) for each in chain)]
            if not issuers:
                # Controllers check it against their own ca.pem, which may differ.
                seen = f"no authority in {ca_file} signed {chain_file}"
                yield warning(seen, "make sure that controllers trust its issuer")
            authorities = issuers or authorities
        yield _validity(ca_file, [max(authorities, key=_expiry)], host.now)
    if not isinstance(chain, Finding):
        yield _validity(chain_file, chain, host.now)
        if roles_of(chain[0]) - {Role.SERVE}:
            fix = "make the worker's with `flowshift certificates FOLDER HOST --role serve`"
            yield problem(
                f"{chain_file} is a caller's certificate, but a worker needs one with the role "
                "'serve'",
                fix,
            )
        if not isinstance(key, Finding):
            yield _key(key_file, key, chain[0])


def _load(file: Path, parse: Callable[[bytes], T], what: str) -> T | Finding:
    try:
        # Reading a pipe could wait for ever.
        if not stat.S_ISREG(file.stat().st_mode):
            return problem(f"{file} is not a file", _REISSUE)
        return parse(file.read_bytes())
    except PermissionError:
        return problem(f"this user may not read {file}", "let the worker's user read it")
    except OSError as error:
        return problem(f"cannot read {file}: {error.strerror}", _REISSUE)
    except _MALFORMED:
        return problem(f"{file} holds no {what}", _REISSUE)


def _private_key(pem: bytes) -> PrivateKeyTypes:
    return load_pem_private_key(pem, password=None)


def _signed(certificate: x509.Certificate, authority: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(authority)
    except (InvalidSignature, *_MALFORMED):
        return False
    return True


def _expiry(certificate: x509.Certificate) -> datetime:
    return certificate.not_valid_after_utc


def _validity(file: Path, chain: list[x509.Certificate], now: datetime) -> Finding:
    validity = Validity.of(chain)
    end = validity.end
    if fault := validity.fault(now):
        return problem(f"{file} {fault}", _REISSUE if end < now else "check this machine's clock")
    if end - now < _NOTICE:
        return warning(f"{file} expires on {end:%F at %R} UTC", _REISSUE)
    return ok(f"{file} is valid until {end:%F}")


def _key(file: Path, key: PrivateKeyTypes, certificate: x509.Certificate) -> Finding:
    try:
        fits = key.public_key() == certificate.public_key()
    except _MALFORMED:
        fits = False
    if not fits:
        return problem(f"{file} is not the key of {CERTIFICATE}", _REISSUE)
    if file.stat().st_mode & stat.S_IROTH:
        return warning(
            f"{file} can be read by all users",
            "remove their access",
            join(["chmod", "o=", str(file)]),
        )
    return ok(f"{file} matches the certificate")


CHECKS = [HostCheck("tls.files", files)]
