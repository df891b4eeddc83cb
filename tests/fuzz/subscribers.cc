// The input is read as a file of subscribers, and as a few frames for a broadband gateway.

#include <optional>
#include <string>

#include "modules/subscribers/csv.h"
#include "modules/subscribers/listing.h"
#include "tests/functions/subscribers.h"
#include "tests/fuzz/frames.h"
#include "tests/fuzz/target.h"

namespace flowshift::test {
namespace {

constexpr std::size_t kFramesPerEngine = 20'000;

void read_as_file(std::span<const std::uint8_t> input) {
  const auto check = [&](std::size_t line) {
    require(line >= 1 && line <= input.size() + 1, "a row is on no line");
  };
  try {
    subscribers::read_listings(decoded({input.begin(), input.end()}),
                               [&](const auto& /*row*/, std::size_t line) { check(line); });
  } catch (const LineError& error) {
    check(error.line);
  }
}

Config gateway() {
  Config config = subscriber_config(
      {{"qos",
        R"({"subscribers": {"outer": "1-300", "inner": "1-300"}, "plans": {"a": {"rate": "8kbps", "burst": "1kB"}},
                   "classes": {"name": "voice", "dscp": 46}})"},
       {"bras", R"({"address": "192.0.2.1", "peer": "192.0.2.2", "gateways": "100.64.0.1",
                    "mac": "02:00:00:00:00:01", "next_hop": "02:00:00:00:00:02"})"}},
      2);
  config.chains[0].ports.clear();
  config.hold_size = 4096;
  return config;
}

void play(Rig& rig, std::span<const std::uint8_t> input) {
  const std::size_t sent_before = rig.host.sent.size();
  for (const FuzzedFrame& frame : frames_in(input)) {
    rig.host.offer_on(0, frame.bytes, frame.wire_length);
    rig.aim_for({.owner = static_cast<CoreId>(frame.bytes.size() % 2)});
    rig.run();
  }
  rig.idle_for(8 * kHour);
  require(rig.host.sent.size() + rig.host.discarded == rig.host.frames.size(),
          "a packet never left");
  for (const MemoryHost::Departure& sent : std::span(rig.host.sent).subspan(sent_before)) {
    require(sent.frame().size() <= sent.extent.wire_length, "a frame is longer than on the wire");
  }
}

}  // namespace
}  // namespace flowshift::test

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace flowshift::test;
  static std::optional<Rig> rig;
  if (!rig || rig->host.frames.size() > kFramesPerEngine) rig.emplace(gateway());
  read_as_file({data, size});
  play(*rig, {data, size});
  return 0;
}
