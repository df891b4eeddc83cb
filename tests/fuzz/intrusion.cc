// The input is the payloads of one flow, for the IDS's readers of HTTP, TLS, X.509, DNS and
// tunnels. Rules look at every buffer. When the flow has ended, all its memory is back.

#include <fmt/core.h>

#include <optional>

#include "modules/ids/protocols/buffers.h"
#include "tests/functions/ids_packets.h"
#include "tests/fuzz/frames.h"
#include "tests/fuzz/target.h"

namespace flowshift::test::intrusion {
namespace {

constexpr std::size_t kFramesPerEngine = 20'000;

Config with_rules_on_every_buffer() {
  std::string rules =
      "alert ip any any -> any any (content:\"ab\"; byte_jump:1,0,relative; sid:1;)\n"
      "drop http any any -> any any (http.request_body; content:\"evil\"; sid:2;)\n"
      "alert dns any any -> any any (dns.opcode:0; sid:3;)\n";
  for (const ids::BufferInfo& buffer : ids::kBuffers) {
    if (buffer.app == ids::App::kUnknown || buffer.keyword.empty()) continue;
    const int sid = 10 + 2 * static_cast<int>(buffer.id);
    rules += fmt::format(
        "alert ip any any -> any any ({0}; pcre:\"/.$/\"; sid:{1};)\n"
        "alert ip any any -> any any ({0}; url_decode; content:\"e\"; sid:{2};)\n",
        buffer.keyword, sid, sid + 1);
  }
  const std::string file = file_with(bytes_of(rules));
  return config_of(
      {{"ids", R"({"log": "/dev/null", "body_limit": "128KiB", "rules": ")" + file + "\"}"}});
}

struct Subject {
  Rig rig{with_rules_on_every_buffer()};
  LogWriter logs{rig.engine.shared_state()};
};

// In the format of frames.h, where the second byte says how each payload is sent.
void play(Subject& subject, std::span<const std::uint8_t> input) {
  constexpr auto kUdpPorts = std::to_array<std::uint16_t>({53, 9, 4789, 6081});
  constexpr auto kTunnels = std::to_array<std::uint8_t>({47, 4, 41});
  Rig& rig = subject.rig;
  const std::array peers{Peer(), Peer().other()};
  std::array<std::uint32_t, 2> sent{};
  for (const FuzzedFrame& piece : frames_in(input)) {
    const std::string text(piece.bytes.begin(), piece.bytes.end());
    const std::size_t how = (piece.wire_length - text.size()) / 8;
    const std::size_t side = how % 2;
    const std::size_t carrier = how / 2 % 16;
    if (carrier >= 12) {
      const Datagram datagram{.destination_port = kUdpPorts[carrier - 12]};
      rig.pass(udp(text, side == 0 ? datagram : datagram.reversed()));
    } else if (carrier >= 9) {
      rig.pass(carrying({.protocol = kTunnels[carrier - 9]}, piece.bytes));
    } else {
      const Bytes segment = peers[side].send(sent[side], text);
      const std::size_t lost = carrier == 8 ? text.size() / 2 : 0;
      rig.pass(first(segment, segment.size() - lost), segment.size());
      sent[side] += text.size();
    }
    subject.logs.drain();
  }
  rig.idle_for(8 * kHour);
  subject.logs.drain();
  require(inspection_memory_of(rig) == 0, "memory was not given back");
}

}  // namespace
}  // namespace flowshift::test::intrusion

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace flowshift::test::intrusion;
  static std::optional<Subject> subject;
  if (!subject || subject->rig.host.frames.size() > kFramesPerEngine) subject.emplace();
  play(*subject, {data, size});
  return 0;
}
