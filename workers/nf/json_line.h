#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "workers/base/time.h"
#include "workers/net/address_space.h"
#include "workers/nf/sink.h"

namespace flowshift {

// One JSON object on one line, with its keys in the order given. Bytes that are not UTF-8 are
// replaced.
class JsonLine {
 public:
  JsonLine& add(std::string_view key, std::string_view text);
  JsonLine& add(std::string_view key, std::uint64_t number);
  JsonLine& add(std::string_view key, const JsonLine& object);
  // Adds a list that holds only `object`.
  JsonLine& add_list(std::string_view key, const JsonLine& object);
  // `vlan` and `pppoe_session`, where the space has them.
  JsonLine& add_tags(AddressSpace space);
  // As 2031-07-04T09:30:00.000123+0000, from Context::time_of() or Closing::time().
  JsonLine& add_time(std::string_view key, Nanos since_epoch);

  std::string text() const { return "{" + members_ + "}\n"; }
  void write_to(Sink& sink) const { sink.write(text()); }

 private:
  JsonLine& add_encoded(std::string_view key, std::string_view value);

  std::string members_;
};

// "TCP", "UDP", "ICMP" and "IPv6-ICMP", as IANA spells them, or else the number.
std::string protocol_name(std::uint8_t protocol);

}  // namespace flowshift
