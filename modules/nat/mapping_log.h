#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "modules/nat/shared_mappings.h"
#include "workers/nf/context.h"
#include "workers/nf/json_line.h"

namespace flowshift::nat {

// A JSON line for each mapping that is made from the pool, and one for its end.
class MappingEncoder {
 public:
  struct Record {
    Nanos time;
    Mapping mapping;
    std::uint8_t protocol;
    AddressSpace space;
    std::optional<Endpoint4> remote;  // If the mapping is for that endpoint alone.
    std::optional<Ending> ending;
  };

  explicit MappingEncoder(std::string function) : function_(std::move(function)) {}

  void encode(const Record& record, Sink& sink) const {
    JsonLine line;
    line.add("version", kVersion)
        .add_time("time", record.time)
        .add("function", function_)
        .add("event", record.ending ? "ended" : "created")
        .add("protocol", protocol_name(record.protocol))
        .add("inside", object_of(record.mapping.inside))
        .add("outside", object_of(record.mapping.outside));
    if (record.remote) line.add("remote", object_of(*record.remote));
    line.add_tags(record.space);
    if (record.ending) line.add("reason", reason_for(*record.ending));
    line.write_to(sink);
  }

 private:
  static constexpr std::uint64_t kVersion = 1;

  static JsonLine object_of(Endpoint4 endpoint) {
    return JsonLine()
        .add("address", to_string(endpoint.address))
        .add("port", endpoint.port.value());
  }

  static std::string_view reason_for(Ending ending) {
    switch (ending) {
      case Ending::kIdle:
        return "idle";
      case Ending::kEvicted:
        return "evicted";
      case Ending::kRefused:
        return "refused";
      case Ending::kReplaced:
        return "replaced";
      case Ending::kShutdown:
        break;
    }
    return "shutdown";
  }

  std::string function_;
};

}  // namespace flowshift::nat
