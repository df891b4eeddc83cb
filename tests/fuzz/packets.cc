// The input is a few frames, which meet every function while their shards move. Each is forwarded
// or counted, and none is touched beyond its end.

#include <optional>

#include "tests/engine/support/rig.h"
#include "tests/fuzz/frames.h"
#include "tests/fuzz/target.h"

namespace flowshift::test {
namespace {

// Compiling the rules takes long, so inputs share an engine, though no flows.
constexpr std::size_t kFramesPerEngine = 20'000;

// The addresses are those of the seeds, from tests/support/traffic.py.
Config every_function() {
  const auto rules = [] {
    constexpr std::string_view kRules =
        "alert tcp any any -> any any (content:\"ab\"; content:\"cd\"; distance:0; sid:1;)\n"
        "drop tcp any any -> any any (content:\"evil\"; offset:1; depth:8; sid:2;)\n"
        "alert udp any any -> any any (content:\"|00 00|\"; dsize:>4; sid:3;)\n"
        "alert icmp any any -> any any (itype:8; sid:4;)\n"
        "alert tcp any any -> any any (flags:FPU; sid:5;)\n"
        "pass ip any any -> any any (content:\"fine\"; sid:6;)\n";
    return file_with({reinterpret_cast<const std::uint8_t*>(kRules.data()), kRules.size()});
  }();
  Config config = config_of(
      {{"firewall", R"({"default": "allow", "rules": [{"deny": "tcp dst port 23"},
                        {"deny": "udp[8:2] = 7 or icmp6[0] = 9"}]})"},
       {"ids", R"({"log": "/dev/null", "rules": ")" + rules + R"("})"},
       {"monitor", R"({"export": "/dev/null", "format": "ipfix"})"},
       {"policer", R"({"rate": "1pps", "burst": 2, "remark": 8})"},
       {"loadbalancer", R"({"address": "198.51.100.1:9", "backends": ["192.0.2.1:1"]})"},
       {"loadbalancer", R"({"address": "2001:db8::2", "backends": ["2001:db8::3"]})"},
       {"nat", R"({"inside": "10.0.0.0/8", "addresses": "203.0.113.0/28", "log": "/dev/null",
                   "static": [{"outside": "203.0.113.2", "inside": "10.0.0.2"}]})"},
       {"monitor", R"({"export": "/dev/null"})"}},
      2, 2);
  config.hold_size = 4096;
  return config;
}

struct Subject {
  Rig rig{every_function()};
  LogWriter logs{rig.engine.shared_state()};
};

void play(Subject& subject, std::span<const std::uint8_t> input) {
  Rig& rig = subject.rig;
  for (FuzzedFrame& frame : frames_in(input)) {
    const auto owner = static_cast<CoreId>(frame.bytes.size() % 2);
    rig.host.offer(std::move(frame.bytes), 0, frame.wire_length);
    rig.aim_for({.owner = owner});
    rig.run();
  }
  rig.idle_for(8 * kHour);
  subject.logs.drain();

  const std::size_t offered = rig.host.frames.size();
  require(rig.host.sent.size() + rig.host.discarded == offered, "a packet never left");
  require(rig.total(&CoreStats::dropped) == rig.host.discarded, "a drop was not counted");
  for (ShardId shard = 0; shard < rig.shared_state().config.shards; ++shard) {
    require(rig.shared_state().shard(shard).table.size() == 0, "a flow never ended");
  }
}

}  // namespace
}  // namespace flowshift::test

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace flowshift::test;
  static std::optional<Subject> subject;
  if (!subject || subject->rig.host.frames.size() > kFramesPerEngine) subject.emplace();
  play(*subject, {data, size});
  return 0;
}
