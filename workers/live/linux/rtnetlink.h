// What the kernel says of its links, addresses, routes and neighbours; see rtnetlink(7).
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <variant>
#include <vector>

#include "workers/base/file_descriptor.h"
#include "workers/live/router/rib.h"

namespace flowshift::rtnetlink {

struct Address {
  int device;
  Ipv6Address address;
};

struct Route {
  KernelRoute route;
  Rib::Place place;
};

struct NeighbourEntry {
  int device;
  Ipv6Address address;
  std::optional<MacAddress> mac;  // While the kernel would use it.
  bool has_failed;
};

// When one of these is removed, the kernel does not report the IPv4 routes that go or change with
// it.
struct NexthopObject {};

struct Event {
  bool is_removal;
  std::variant<KernelLinks::Device, Address, Route, NeighbourEntry, NexthopObject> subject;
};

using OnEvent = std::function<void(const Event&)>;

enum class Table : std::uint8_t { kLinks, kAddresses, kRoutes, kNeighbours };

// Each call throws std::system_error.
class Socket {
 public:
  enum class Result : std::uint8_t { kMore, kEmpty, kDone, kIncomplete };

  explicit Socket(FileDescriptor descriptor) : descriptor_(std::move(descriptor)) {}

  int get() const { return descriptor_.get(); }

  void subscribe() const;
  void ask_for(Table table);
  // Takes one datagram, if any waits. kDone ends an answer. kIncomplete ends one that changes may
  // have spoiled, or says that news was lost.
  Result read(const OnEvent& on_event);

 private:
  FileDescriptor descriptor_;
  std::vector<std::uint32_t> buffer_ = std::vector<std::uint32_t>(16'384);
  bool was_interrupted_ = false;
};

}  // namespace flowshift::rtnetlink
