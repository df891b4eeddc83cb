#pragma once

#include <grpcpp/client_context.h>
#include <grpcpp/security/credentials.h>

#include <optional>
#include <string>
#include <thread>

#include "workers/agent/replication/message_queue.h"
#include "workers/base/time.h"

namespace flowshift {

struct PeerOptions {
  std::string address;
  std::shared_ptr<grpc::ChannelCredentials> credentials;
};

// A thread that calls the peer's WatchFlows, again and again, and queues what comes.
class PeerLink {
 public:
  struct Status {
    // The last call has ended or fallen silent, or none has been answered yet.
    bool is_down = true;
    bool was_tried = false;
    std::string cause;
    // The least by which a message has come after its `time_ns`, on the host's clock. That takes
    // the difference between the two clocks out of the lag.
    std::int64_t clock_offset = 0;
    std::uint64_t calls = 0;  // Those that were answered.
  };

  explicit PeerLink(PeerOptions options);
  PeerLink(const PeerLink&) = delete;
  PeerLink& operator=(const PeerLink&) = delete;
  ~PeerLink();

  const std::string& address() const { return options_.address; }
  MessageQueue& messages() { return messages_; }
  // It also hangs up on a peer that has fallen silent.
  Status status();
  // The next call comes after a rest.
  void hang_up(const std::string& cause);

 private:
  // True if we hung up.
  bool call(const std::stop_token& stop);
  void note_message(const v1::FlowChanges& message);

  PeerOptions options_;
  MessageQueue messages_;
  std::mutex mutex_;  // Guards the next four.
  Status status_;
  grpc::ClientContext* call_ = nullptr;
  std::optional<std::string> own_cause_;
  Nanos last_heard_ = 0;
  std::jthread thread_;
};

Nanos steady_time();

}  // namespace flowshift
