"""Certificates that `flowshift certificates` does not make."""

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization


def remove_role(pki, name):
    """Leaves a certificate that can serve and call, as those without roles could."""
    file = pki / name / "certificate.pem"
    old = x509.load_pem_x509_certificate(file.read_bytes())
    key = serialization.load_pem_private_key((pki / "authority/key.pem").read_bytes(), None)
    validity = old.not_valid_before_utc, old.not_valid_after_utc
    draft = x509.CertificateBuilder(old.issuer, old.subject, old.public_key(), 1, *validity)
    names = old.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    draft = draft.add_extension(x509.SubjectAlternativeName(names[:1]), critical=False)
    file.write_bytes(draft.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))
