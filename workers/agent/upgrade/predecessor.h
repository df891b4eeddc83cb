// The running worker's side of an upgrade.
#pragma once

#include <mutex>

#include "workers/agent/acceptor.h"
#include "workers/agent/listener.h"
#include "workers/agent/service.h"
#include "workers/agent/upgrade/channel.h"

namespace flowshift {

// A thread that serves one successor at a time. Whatever goes wrong, this worker goes on.
class Predecessor {
 public:
  // Make it before the worker changes its user. Only root and the user who started the worker may
  // succeed it, since a successor gets its ports.
  Predecessor(UpgradeOptions options, Host& host);
  ~Predecessor();

  void start(WorkerService& service, Listener& listener);

 private:
  void serve(FileDescriptor connection);
  // Returns the revision of the settings that it has sent.
  std::uint64_t make_offer(const UpgradeChannel& channel);
  void hand_over(const UpgradeChannel& channel, std::uint64_t revision);
  // False if the feed was not complete after all.
  bool try_switch(Agent& agent, const UpgradeChannel& channel, FlowFeed& feed);
  void note_connection(int connection);

  UpgradeOptions options_;
  Host* host_;
  uid_t starter_ = geteuid();
  WorkerService* service_ = nullptr;
  Listener* listener_ = nullptr;
  std::mutex mutex_;  // Guards the next two.
  int connection_ = -1;
  bool is_closing_ = false;
  Acceptor acceptor_;  // Last, so that its thread ends first.
};

}  // namespace flowshift
