#include "modules/nat/events.h"

#include <fmt/chrono.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <string>
#include <string_view>
#include <utility>

#include "modules/ipfix_writer.h"
#include "workers/nf/json_line.h"

namespace flowshift::nat {
namespace {

// What RFC 8158 calls them: a session has a remote end, and a binding has none.
enum Subject : std::uint8_t { kSession, kBinding, kBlock };

Subject subject_of(const Event& event) {
  if (event.last_port) return kBlock;
  return event.remote ? kSession : kBinding;
}

class JsonEncoder {
 public:
  using Record = Event;

  explicit JsonEncoder(std::string function) : function_(std::move(function)) {}

  void encode(const Event& event, Sink& sink) const {
    const auto& [inside, outside] = event.mapping;
    JsonLine line = line_at(event.time);
    if (event.last_port) {
      line.add("event", event.ending ? "block_released" : "block_allocated")
          .add("inside", JsonLine().add("address", to_string(inside.address)))
          .add("outside", JsonLine()
                              .add("address", to_string(outside.address))
                              .add("first_port", outside.port.value())
                              .add("last_port", event.last_port->value()));
    } else {
      line.add("event", event.ending ? "ended" : "created")
          .add("protocol", protocol_name(event.protocol))
          .add("inside", object_of(inside))
          .add("outside", object_of(outside));
    }
    if (event.remote) line.add("remote", object_of(*event.remote));
    line.add_tags(event.space);
    if (event.ending) line.add("reason", reason_for(*event.ending));
    line.write_to(sink);
  }

  // A crash ends every mapping without a line.
  void restart(Nanos time, Sink& sink) const {
    line_at(time).add("event", "started").write_to(sink);
  }

 private:
  static constexpr std::uint64_t kVersion = 1;

  JsonLine line_at(Nanos time) const {
    return JsonLine().add("version", kVersion).add_time("time", time).add("function", function_);
  }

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
      case Ending::kCleared:
        return "cleared";
      case Ending::kShutdown:
        break;
    }
    return "shutdown";
  }

  std::string function_;
};

// RFC 8158.
class IpfixEncoder {
 public:
  using Record = Event;
  static constexpr bool kIsBinary = true;

  explicit IpfixEncoder(Nanos template_interval) : writer_(1, template_interval) {}

  void encode(const Event& event, Sink& sink) {
    writer_.add(subject_of(event), [&](auto field) { for_each_field(event, field); });
    writer_.flush_if_full(sink);
  }
  void flush(Sink& sink) { writer_.flush(sink); }

 private:
  static void for_each_field(const Event& event, auto field) {
    using enum IpfixElement;
    // By subject. The number of each deletion is one higher.
    constexpr std::array<std::uint8_t, 3> kCreations{4, 8, 16};
    const auto& [inside, outside] = event.mapping;
    field(kObservationTimeMilliseconds, Be64{event.time / kMillisecond});
    field(kNatEvent,
          static_cast<std::uint8_t>(kCreations[subject_of(event)] + (event.ending ? 1 : 0)));
    field(kSourceIpv4Address, inside.address);
    field(kPostNatSourceIpv4Address, outside.address);
    if (event.last_port) {
      field(kPortRangeStart, outside.port);
      field(kPortRangeEnd, *event.last_port);
      return;
    }
    field(kProtocolIdentifier, event.protocol);
    field(kSourceTransportPort, inside.port);
    field(kPostNaptSourceTransportPort, outside.port);
    if (!event.remote) return;
    field(kDestinationIpv4Address, event.remote->address);
    field(kPostNatDestinationIpv4Address, event.remote->address);
    field(kDestinationTransportPort, event.remote->port);
    field(kPostNaptDestinationTransportPort, event.remote->port);
  }

  IpfixWriter writer_;
};

// RFC 5424, with the names of draft-ietf-behave-syslog-nat-logging-06.
class SyslogEncoder {
 public:
  using Record = Event;

  explicit SyslogEncoder(bool is_file) : line_end_(is_file ? "\n" : "") {
    gethostname(host_.data(), host_.size() - 1);
  }

  void encode(const Event& event, Sink& sink) const {
    constexpr unsigned kLocal0Informational = 134;
    constexpr std::array kMessages{"SADD", "SDEL", "APMADD", "APMDEL", "PTADD", "PTDEL"};
    constexpr std::array kElements{"nsess", "napmap", "npset"};
    const Subject subject = subject_of(event);
    sink.write(fmt::format("<{}>1 {:%FT%T}.{:06}Z {} NAT - {} [{} {}]{}", kLocal0Informational,
                           fmt::gmtime(static_cast<std::time_t>(event.time / kSecond)),
                           event.time % kSecond / kMicrosecond, host_.data(),
                           kMessages[2 * subject + (event.ending ? 1 : 0)], kElements[subject],
                           parameters_of(event), line_end_));
  }

 private:
  static std::string parameters_of(const Event& event) {
    const auto& [inside, outside] = event.mapping;
    std::string text = fmt::format(R"(IATYP="IPv4" ISADDR="{}" XATYP="IPv4" XSADDR="{}")",
                                   to_string(inside.address), to_string(outside.address));
    if (event.last_port) {
      return text + fmt::format(R"( PORTMN="{}" PORTMX="{}")", outside.port.value(),
                                event.last_port->value());
    }
    text += fmt::format(R"( ISPORT="{}" XSPORT="{}" PROTO="{}")", inside.port.value(),
                        outside.port.value(), event.protocol);
    if (!event.remote) return text;
    return text + fmt::format(R"( XDADDR="{}" XDPORT="{}")", to_string(event.remote->address),
                              event.remote->port.value());
  }

  std::array<char, HOST_NAME_MAX + 1> host_{'-'};
  std::string_view line_end_;
};

}  // namespace

EventLogs::EventLogs(Setup& setup) {
  const auto is_file = [&](const Argument& destination) {
    return Destination::from(destination, setup.config()).is_file();
  };
  if (const auto log = setup.arguments().optional("log")) {
    logs_.push_back(setup.log(*log, JsonEncoder(setup.name())));
  }
  if (const auto log = setup.arguments().optional("ipfix")) {
    logs_.push_back(
        setup.log(*log, IpfixEncoder(IpfixWriter::default_template_interval(is_file(*log)))));
  }
  if (const auto log = setup.arguments().optional("syslog")) {
    logs_.push_back(setup.log(*log, SyslogEncoder(is_file(*log))));
  }
}

}  // namespace flowshift::nat
