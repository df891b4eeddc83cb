// Serving a host until told to stop.
#pragma once

#include <functional>
#include <memory>

#include "workers/agent/server_options.h"
#include "workers/sched/thread_group.h"

namespace flowshift {

// It is called once the signals are blocked.
using MakeHost = std::function<std::unique_ptr<Host>(ThreadGroup&)>;

// Descriptors for a successor whose command returns, or -1. It closes them.
struct Background {
  int on_start = -1;  // It writes a byte to this one once it serves.
  int log = -1;       // Its output goes here once it has taken over.
};

// For the process that started this one: prints "ready", and ends when standard input does, which
// comes however that process dies.
void serve_parent(const ServerOptions& options, const MakeHost& make_host);
// Logs its events, and ends at a signal or a Stop. Throws std::runtime_error if it ended badly.
void serve_as_daemon(ServerOptions options, const MakeHost& make_host, Background background);

}  // namespace flowshift
