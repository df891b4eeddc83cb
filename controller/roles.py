"""What a certificate allows. Its role is a URI among its subject's alternative names."""

from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cryptography.x509 import Certificate


class Role(StrEnum):
    #: Lets a worker serve calls, but not make any.
    SERVE = "serve"
    CONTROL = "control"
    READ = "read"
    #: Lets a worker copy another worker's flows.
    PEER = "peer"

    @property
    def uri(self) -> str:
        """As in workers/agent/roles.cc."""
        return f"urn:flowshift:role:{self}"


CALLERS = frozenset({Role.CONTROL, Role.READ})


def roles_of(certificate: "Certificate") -> set[Role]:
    from cryptography import x509  # Slow to import.

    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (x509.ExtensionNotFound, x509.DuplicateExtension, ValueError):
        return set()
    uris = names.get_values_for_type(x509.UniformResourceIdentifier)
    return {role for role in Role if role.uri in uris}
