#include "workers/agent/roles.h"

#include <fmt/core.h>
#include <grpc/grpc_security_constants.h>
#include <grpcpp/security/auth_context.h>

#include <algorithm>
#include <string>

namespace flowshift {
namespace {

// As in controller/roles.py.
constexpr const char* kReadUri = "urn:flowshift:role:read";
constexpr const char* kPeerUri = "urn:flowshift:role:peer";
constexpr const char* kControlUri = "urn:flowshift:role:control";

std::string first_certificate_as_der(std::string_view pem) {
  constexpr std::string_view kBegin = "CERTIFICATE-----";
  constexpr std::string_view kBase64 =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  const std::size_t begin = pem.find(kBegin);
  if (begin == std::string_view::npos) return {};
  pem.remove_prefix(begin + kBegin.size());
  std::string der;
  unsigned bits = 0;
  unsigned count = 0;
  for (const char letter : pem.substr(0, pem.find('-'))) {
    const std::size_t digit = kBase64.find(letter);
    if (digit == std::string_view::npos) continue;
    bits = bits << 6 | digit;
    count += 6;
    if (count < 8) continue;
    count -= 8;
    der.push_back(static_cast<char>(bits >> count));
  }
  return der;
}

}  // namespace

grpc::Status check_role(const grpc::ServerContext& call, Role needed) {
  const auto has = [caller = call.auth_context()](const char* uri) {
    return caller && std::ranges::count(caller->FindPropertyValues(GRPC_PEER_URI_PROPERTY_NAME),
                                        grpc::string_ref(uri)) != 0;
  };
  if (has(kControlUri) || (needed == Role::kRead && has(kReadUri))) return grpc::Status::OK;
  if (needed == Role::kPeer) {
    if (has(kPeerUri)) return grpc::Status::OK;
    return {grpc::StatusCode::PERMISSION_DENIED,
            "the certificate in worker.peer.tls lacks the role peer; make one with `flowshift "
            "certificates FOLDER NAME --role peer`"};
  }
  return {grpc::StatusCode::PERMISSION_DENIED,
          fmt::format("your certificate {}; make one with `flowshift certificates FOLDER NAME "
                      "--role {}`, and give it with --tls",
                      has(kReadUri) ? "may only read" : "has neither the role read nor control",
                      needed == Role::kRead ? "read|control" : "control")};
}

// DER holds a URI as plain text.
bool has_callers_role(std::string_view pem) {
  const std::string der = first_certificate_as_der(pem);
  return der.find(kReadUri) != std::string::npos || der.find(kControlUri) != std::string::npos;
}

}  // namespace flowshift
