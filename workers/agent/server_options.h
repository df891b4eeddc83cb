#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "workers/host/port_handover.h"

namespace flowshift {

namespace v1 {
class Telemetry;
}

// The descriptors stay open for as long as the server runs, unless it says otherwise.
struct UpgradeOptions {
  // A Unix socket on which successors call, or -1.
  int listener = -1;
  // For a successor to keep in its turn, such as the locks.
  std::vector<NamedDescriptor> kept;

  // The rest is for a successor. The server closes this connection to the running worker.
  int predecessor = -1;
  // What that has offered. The server takes its copies before the host opens its ports.
  std::vector<NamedDescriptor> inherited;
  std::function<bool()> is_interrupted;
  // These two are called before this worker forwards, and before that one learns that it may exit.
  std::function<void()> on_go;
  std::function<void()> on_take_over;
};

struct ServerOptions {
  // In gRPC's syntax, such as unix:/run/flowshift.sock.
  std::string address;
  // A folder with ca.pem, certificate.pem and key.pem, for mutual TLS. An address that other
  // machines can reach needs it, unless it is meant to be `insecure`.
  std::string tls;
  bool insecure = false;
  // A socket to the process that may read the keys when this one no longer does, or -1.
  int key_helper = -1;
  // The path of a Unix socket that is served too, without TLS.
  std::string local_socket;
  // If given, callers may name only the files that a FileAccess for these admits.
  std::optional<std::vector<std::string>> directories;
  // Adds to each tick what is known of the process as a whole. It must not wait.
  std::function<void(v1::Telemetry&)> complete_tick;

  // For a daemon: a serialised ConfigureRequest, which it starts on at once.
  std::optional<std::string> own_configuration;
  std::string state_file;
  // The address of the worker whose flows this one keeps copies of, and the keys to call it or
  // the other hosts of a cluster with.
  std::string peer;
  std::string peer_tls;
  UpgradeOptions upgrade;
  // Hears what an operator's log should have. The last event is "finished".
  std::function<void(std::string_view event, const std::string& message)> on_event;
};

}  // namespace flowshift
