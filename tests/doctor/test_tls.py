import os
from datetime import timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from flowshift.controller.authority import Authority
from flowshift.controller.roles import Role
from tests.doctor.machine import NOW

PEM = serialization.Encoding.PEM
AUTHORITY, WORKER, STRANGER = (ec.generate_private_key(ec.SECP256R1()) for _ in range(3))


def certificate(key, signer=AUTHORITY, start=-10, end=365):
    subject = "CN=worker" if key is WORKER else "CN=authority"
    builder = x509.CertificateBuilder(
        issuer_name=x509.Name.from_rfc4514_string("CN=authority"),
        subject_name=x509.Name.from_rfc4514_string(subject),
        public_key=key.public_key(),
        serial_number=1,
        not_valid_before=NOW + timedelta(days=start),
        not_valid_after=NOW + timedelta(days=end),
    )
    return builder.sign(signer, hashes.SHA256()).public_bytes(PEM)


def private(key, encryption=None):
    form = serialization.PrivateFormat.PKCS8
    return key.private_bytes(PEM, form, encryption or serialization.NoEncryption())


@pytest.fixture
def folder(machine):
    folder = machine.path("my tls")
    folder.mkdir()
    (folder / "ca.pem").write_bytes(certificate(AUTHORITY))
    (folder / "certificate.pem").write_bytes(certificate(WORKER))
    (folder / "key.pem").write_bytes(private(WORKER))
    (folder / "key.pem").chmod(0o600)
    machine.configure(tls="my tls")
    return folder


def test_sound_files_with_a_retired_authority(machine, folder):
    retired = certificate(STRANGER, STRANGER, end=-1)
    (folder / "ca.pem").write_bytes(retired + certificate(AUTHORITY))
    assert machine.statuses("tls.files") == ["ok"] * 3


FAULTS = [
    ("certificate.pem", certificate(WORKER, end=-1), "problem", "expired on 2030-05-31"),
    ("certificate.pem", certificate(WORKER, end=29), "warning", "expires on 2030-06-30"),
    ("certificate.pem", certificate(WORKER, start=1), "problem", "not valid before"),
    ("certificate.pem", certificate(WORKER, STRANGER), "warning", "no authority"),
    ("certificate.pem", b"\xff", "problem", "holds no certificate"),
    (
        "ca.pem",
        certificate(AUTHORITY, end=-1) + certificate(STRANGER, STRANGER),
        "problem",
        "ca.pem expired",
    ),
    ("ca.pem", b"", "problem", "ca.pem holds no"),
    ("key.pem", private(STRANGER), "problem", "not the key"),
    (
        "key.pem",
        private(WORKER, serialization.BestAvailableEncryption(b"x")),
        "problem",
        "password",
    ),
]


@pytest.mark.parametrize(("name", "content", "status", "seen"), FAULTS, ids=[f[3] for f in FAULTS])
def test_a_faulty_file(machine, folder, name, content, status, seen):
    (folder / name).write_bytes(content)
    assert seen in machine.only("tls.files", status).seen


def test_a_missing_file_or_a_pipe(machine, folder):
    (folder / "key.pem").unlink()
    assert "No such file" in machine.only("tls.files", "problem").seen
    os.mkfifo(folder / "key.pem")
    assert "not a file" in machine.only("tls.files", "problem").seen


def test_a_key_that_all_may_read(machine, folder):
    (folder / "key.pem").chmod(0o644)
    assert machine.only("tls.files", "warning").command == f"chmod o= '{folder}/key.pem'"


@pytest.mark.parametrize("role", Role)
def test_only_a_workers_certificate_will_do(machine, role):
    Authority(machine.path("pki")).issue("edge", timedelta(1), role)
    machine.configure(tls="pki/edge")
    fixes = [finding.fix or "" for finding in machine.findings("tls.files")]
    assert any("--role serve" in fix for fix in fixes) == (role != Role.SERVE)
