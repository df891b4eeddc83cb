"""Certificates that are renewed and revoked while the daemons run."""

import shutil
import ssl
import subprocess
from datetime import timedelta
from urllib.error import HTTPError
from urllib.request import HTTPSHandler, ProxyHandler, build_opener

import grpc
import pytest
from cryptography import x509

from flowshift.controller.authority import Authority
from tests.operating.daemons import ADDRESS, flowing, start_controller, start_worker, wire
from tests.operating.test_access import SERVICE, secure_line
from tests.support.command import TIMEOUT_S, wait_until

# Only an address that other machines can reach has TLS.
METRICS = "0.0.0.0:9470"


@pytest.fixture
def pki(flowshift, network):
    flowshift.run("certificates", "pki", "127.0.0.1", "operator")
    flowshift.run("certificates", "pki", "viewer", "--role", "read")
    flowshift.write("wire.yaml", wire(worker="tls: pki/127.0.0.1"))
    return flowshift.folder / "pki"


def context_of(folder):
    context = ssl.create_default_context(cafile=folder / "ca.pem")
    context.load_cert_chain(folder / "certificate.pem", folder / "key.pem")
    context.check_hostname = False
    return context


def scrape(folder):
    opener = build_opener(ProxyHandler({}), HTTPSHandler(context=context_of(folder)))
    with opener.open(f"https://{METRICS}/metrics", timeout=TIMEOUT_S) as page:
        return page.read()


def test_a_worker_that_cannot_read_its_keys_takes_a_new_authority(flowshift, pki, traffic):
    worker = start_worker(flowshift, "wire.yaml")
    controller = start_controller(flowshift, "wire.yaml", "--tls=pki/operator")
    assert worker.status("Uid") != "0"
    assert (pki / "127.0.0.1/key.pem").stat().st_mode & 0o077 == 0
    with flowing(traffic):
        pki.rename(flowshift.folder / "old")
        flowshift.run("certificates", "pki", "127.0.0.1", "operator")
        worker.await_event("keys_reloaded")
        controller.await_event("leading", 2)
    flowshift.run("status", "--tls", "pki/operator")
    flowshift.run("status", "--tls", "old/operator", status=1)


def test_a_certificate_that_has_expired_is_renewed(flowshift, pki):
    Authority(pki).issue("127.0.0.1", timedelta(minutes=-1))
    worker = start_worker(flowshift, "wire.yaml")
    flowshift.run("status", "--tls", "pki/operator", status=1)
    flowshift.run("certificates", "pki", "127.0.0.1")
    worker.await_event("keys_reloaded")
    flowshift.run("status", "--tls", "pki/operator")


def test_unfit_files_leave_the_keys_as_they_are(flowshift, pki):
    worker = start_worker(flowshift, "wire.yaml")
    key = pki / "127.0.0.1/key.pem"
    shutil.copy(pki / "viewer/key.pem", key)
    assert "is not the key of certificate.pem" in worker.await_event("warning")
    key.unlink()
    key.symlink_to(pki / "operator/key.pem")
    assert "Permission denied; the worker keeps" in worker.await_event("warning", 2)
    key.unlink()
    files = ["-keyout", key, "-out", key.with_name("certificate.pem"), "-subj", "/CN=weak"]
    subprocess.run(["openssl", "req", "-x509", "-newkey", "rsa:512", "-nodes", *files], check=True)
    wait_until(lambda: "is too weak" in str(worker.messages("warning")))
    Authority(pki).issue("127.0.0.1", timedelta(minutes=-1))
    wait_until(lambda: "has expired" in str(worker.messages("warning")))
    flowshift.run("status", "--tls", "pki/operator")
    assert not worker.messages("keys_reloaded")


def test_a_revoked_caller_loses_its_streams_and_its_earlier_certificates(flowshift, pki):
    worker = start_worker(flowshift, "wire.yaml")
    controller = start_controller(
        flowshift, "wire.yaml", "--tls=pki/operator", "--metrics", METRICS
    )
    earlier = shutil.copytree(pki / "viewer", flowshift.folder / "earlier")
    flowshift.run("certificates", "pki", "viewer")
    assert scrape(earlier)

    with secure_line(earlier) as line:
        ticks = line.unary_stream(f"/{SERVICE.full_name}/WatchTelemetry")(b"")
        next(ticks)
        said = flowshift.run("certificates", "pki", "viewer", "--revoke").stdout
        assert "2 certificates revoked" in said
        with pytest.raises(grpc.RpcError):
            list(ticks)
    worker.await_event("keys_reloaded")
    for folder in (earlier, pki / "viewer"):
        assert "is revoked" in flowshift.run("status", "--tls", folder, status=1).stderr
        with pytest.raises(HTTPError, match="403"):
            scrape(folder)
    controller.await_event("leading", 2)

    flowshift.run("certificates", "pki", "viewer")
    flowshift.run("status", "--worker", ADDRESS, "--tls", "pki/viewer")
    assert scrape(pki / "viewer")


def test_a_revocation_adds_to_the_signed_list_in_every_folder(flowshift):
    assert "has no authority" in flowshift.refuse("certificates", "pki", "a", "--revoke")
    flowshift.run("certificates", "pki", "a", "b")
    assert "no certificate for 'c'" in flowshift.refuse("certificates", "pki", "a", "c", "--revoke")
    pki = flowshift.folder / "pki"
    assert not list(pki.glob("*/crl.pem"))
    for name in ("a", "b", "a"):
        flowshift.run("certificates", "pki", name, "--revoke")
    flowshift.run("certificates", "pki", "c")
    (text,) = {(pki / name / "crl.pem").read_bytes() for name in ("authority", "a", "b", "c")}
    revoked = x509.load_pem_x509_crl(text)
    own = [x509.load_pem_x509_certificate((pki / n / "certificate.pem").read_bytes()) for n in "ab"]
    assert [each.serial_number for each in revoked] == [each.serial_number for each in own]
    authority = x509.load_pem_x509_certificate((pki / "a/ca.pem").read_bytes())
    assert revoked.is_signature_valid(authority.public_key())


def test_a_worker_does_not_start_with_a_list_that_it_cannot_read(flowshift, pki):
    (pki / "127.0.0.1/crl.pem").write_text("viewer\n")
    assert "cannot read a revocation list" in flowshift.refuse("worker", "wire.yaml")


def test_a_standby_stops_following_a_revoked_worker(flowshift, network, pki):
    flowshift.run("certificates", "pki", "standby", "--role", "peer")
    flowshift.run("certificates", "pki", "localhost")
    network.middle.run("ip link add near up type veth peer name far", "ip link set far up")
    start_worker(flowshift, flowshift.write("a.yaml", wire(worker="tls: pki/127.0.0.1, state: a")))
    peer = f"peer: {{address: '{ADDRESS}', tls: pki/standby}}"
    text = wire(worker=f"address: localhost:7471, tls: pki/localhost, {peer}")
    text = text.replace("veth0", "near").replace("veth1", "far")
    standby = start_worker(flowshift, flowshift.write("b.yaml", text))
    standby.await_event("peer_up")
    flowshift.run("certificates", "pki", "standby")
    standby.await_event("peer_up", 2)
    flowshift.run("certificates", "pki", "127.0.0.1", "--revoke")
    wait_until(lambda: "its certificate is revoked" in str(standby.messages("peer_down")))
