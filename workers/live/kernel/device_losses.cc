#include "workers/live/kernel/device_losses.h"

#include <linux/if_link.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include "workers/sched/cycle_clock.h"

namespace flowshift {

DeviceLosses::DeviceLosses(int interface, Side side)
    : netlink_(checked(socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                       "cannot open a netlink socket")),
      interface_(interface),
      side_(side),
      last_answer_(ask().value_or(0)) {}

std::uint64_t DeviceLosses::count() {
  if (elapsed(last_asked_, read_clock(CLOCK_MONOTONIC)) >= kSecond) refresh();
  return count_;
}

void DeviceLosses::refresh() {
  last_asked_ = read_clock(CLOCK_MONOTONIC);
  const std::uint64_t answer = ask().value_or(last_answer_);
  // Some drivers count from zero again after a reset.
  count_ += answer >= last_answer_ ? answer - last_answer_ : answer;
  last_answer_ = answer;
}

std::optional<std::uint64_t> DeviceLosses::ask() const {
  struct Request {
    nlmsghdr header;
    if_stats_msg subject;
  };
  struct [[gnu::packed]] Reply {
    nlmsghdr header;
    if_stats_msg subject;
    rtattr attribute;
    rtnl_link_stats64 counts;
  };
  const Request request{.header = {.nlmsg_len = sizeof(Request),
                                   .nlmsg_type = RTM_GETSTATS,
                                   .nlmsg_flags = NLM_F_REQUEST},
                        .subject = {.ifindex = static_cast<std::uint32_t>(interface_),
                                    .filter_mask = 1U << (IFLA_STATS_LINK_64 - 1U)}};
  Reply reply{};
  // The kernel has answered by the time that send() returns.
  if (send(netlink_.get(), &request, sizeof(request), 0) < 0 ||
      recv(netlink_.get(), &reply, sizeof(reply), 0) < 0 ||
      reply.header.nlmsg_type != RTM_NEWSTATS) {
    return std::nullopt;
  }
  // Not rx_dropped, which includes frames that the worker got and the kernel had no use for.
  return side_ == Side::kReceive ? reply.counts.rx_missed_errors + reply.counts.rx_errors
                                 : reply.counts.tx_dropped;
}

}  // namespace flowshift
