// Reads the fields of a certificate that rules ask about (RFC 5280). It verifies nothing.
#pragma once

#include "modules/ids/protocols/message.h"

namespace flowshift::ids {

// Adds to the message. False if the certificate is malformed.
bool read_certificate(Text der, Message& message);

}  // namespace flowshift::ids
