// What a certificate allows. Its role is a URI among its subject's alternative names.
#pragma once

#include <grpcpp/server_context.h>

#include <cstdint>
#include <string_view>

namespace flowshift {

// `control` includes the others. The fourth role, `serve`, allows no call.
enum class Role : std::uint8_t { kRead, kControl, kPeer };

// OK, or PERMISSION_DENIED with the remedy. For a call that came over mutual TLS.
grpc::Status check_role(const grpc::ServerContext& call, Role needed);
// Whether it names the role `read` or `control`.
bool is_callers_role(std::string_view uri);

}  // namespace flowshift
