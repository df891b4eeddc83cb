#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace flowshift {

namespace v1 {
class Telemetry;
}

struct ServerOptions {
  // In gRPC's syntax, such as unix:/run/flowshift.sock.
  std::string address;
  // A folder with ca.pem, certificate.pem and key.pem, for mutual TLS. An address that other
  // machines can reach needs it, unless it is meant to be `insecure`.
  std::string tls;
  bool insecure = false;
  // The path of a Unix socket that is served too, without TLS.
  std::string local_socket;
  // If given, callers may name only the files that a FileAccess for these admits.
  std::optional<std::vector<std::string>> directories;
  // Adds to each tick what is known of the process as a whole. It must not wait.
  std::function<void(v1::Telemetry&)> complete_tick;

  // For a daemon: a serialised ConfigureRequest, which it starts on at once.
  std::optional<std::string> own_configuration;
  std::string state_file;
  // The address of the worker whose flows this one keeps copies of, and the keys to call it with.
  std::string peer;
  std::string peer_tls;
  // Hears what an operator's log should have. The last event is "finished".
  std::function<void(std::string_view event, const std::string& message)> on_event;
};

}  // namespace flowshift
