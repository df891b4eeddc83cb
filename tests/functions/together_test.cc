// Every pair and triple of functions, as the hosts on both sides see it.

#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <ranges>

#include "tests/engine/support/rig.h"
#include "workers/base/random.h"

namespace flowshift::test::together {
namespace {

using Names = std::vector<std::string>;

constexpr std::size_t kIp = 14;

const std::map<std::string, std::vector<FunctionConfig>>& functions() {
  static const std::map<std::string, std::vector<FunctionConfig>> kFunctions{
      {"firewall", {{"firewall", R"({"rules": [{"allow": "dst port 80"}]})"}}},
      {"ids", {{"ids", R"({"rules": "a.rules"})"}}},
      {"loadbalancer",
       {{"loadbalancer", R"({"address": "192.0.2.10:80", "backends": ["10.1.0.1:8080",
                                                                      "10.1.0.2:8080"]})"},
        {"loadbalancer", R"({"address": "[2001:db8:f::10]:80", "backends": ["[fd00:1::1]:8080",
                                                                            "[fd00:1::2]:8080"]})"}}},
      {"monitor", {{"monitor"}}},
      {"nat", {{"nat", R"({"inside": "10.0.0.0/8", "addresses": "203.0.113.0/30"})"}}},
      {"policer", {{"policer", R"({"rate": "1Gbps"})"}}},
  };
  return kFunctions;
}

std::vector<Names> pairs_and_triples() {
  std::vector<Names> all;
  for (const auto& a : std::views::keys(functions())) {
    for (const auto& b : std::views::keys(functions())) {
      if (a == b) continue;
      all.push_back({a, b});
      for (const auto& c : std::views::keys(functions())) {
        if (c != a && c != b) all.push_back({a, b, c});
      }
    }
  }
  return all;
}

bool is_ipv6(const Bytes& frame) { return frame[kIp] >> 4U == 6; }
std::size_t transport_offset(const Bytes& frame) { return kIp + (is_ipv6(frame) ? 40 : 20); }
std::uint16_t word_at(const Bytes& frame, std::size_t at) {
  return frame[at] << 8U | frame[at + 1];
}
Bytes from(const Bytes& bytes, std::size_t at) { return {bytes.begin() + at, bytes.end()}; }

// Its addresses, ports and protocol.
Datagram read(const Bytes& frame) {
  const bool six = is_ipv6(frame);
  const auto address_at = [&](std::size_t at) {
    std::array<char, INET6_ADDRSTRLEN> text{};
    return std::string(inet_ntop(six ? AF_INET6 : AF_INET, &frame[at], text.data(), text.size()));
  };
  return {.source = address_at(kIp + (six ? 8 : 12)),
          .destination = address_at(kIp + (six ? 24 : 16)),
          .source_port = word_at(frame, transport_offset(frame)),
          .destination_port = word_at(frame, transport_offset(frame) + 2),
          .protocol = frame[kIp + (six ? 6 : 9)]};
}

// The headers of `frame` before another body.
Bytes with_body(const Bytes& frame, const Bytes& body) {
  Bytes head = first(frame, transport_offset(frame));
  if (is_ipv6(frame)) return with_word(head, kIp + 4, body.size()) + body;
  head = with_word(with_word(head, kIp + 2, 20 + body.size()), kIp + 10, 0);
  return with_word(head, kIp + 10, internet_checksum(from(head, kIp))) + body;
}

Bytes error_about(const Datagram& datagram, const std::string& sender) {
  const Bytes offending = datagram.frame();
  const bool six = is_ipv6(offending);
  const Bytes outer =
      Datagram{.source = sender, .destination = datagram.source, .protocol = six ? kIcmpv6 : kIcmp}
          .frame();
  const Bytes body = words({six ? 0x0200U : 0x0304U, 0, 0, 1280}) + from(offending, kIp);
  const Bytes pseudo_header =
      six ? from(first(outer, kIp + 40), kIp + 8) + words({kIcmpv6, body.size()}) : Bytes();
  return with_body(outer, with_word(body, 2, internet_checksum(pseudo_header + body)));
}

std::vector<Bytes> fragments_of(const Datagram& datagram, std::uint16_t id) {
  const Bytes frame = datagram.frame();
  const Bytes body = from(frame, transport_offset(frame));
  std::vector<Bytes> fragments;
  for (std::size_t at = 0, end = datagram.protocol == kTcp ? 24 : 8; at < body.size();
       at = end, end += 8) {
    const Bytes piece = from(first(body, std::min(end, body.size())), at);
    const std::size_t more = end < body.size() ? 1 : 0;
    fragments.push_back(
        is_ipv6(frame)
            ? with_body(with_word(frame, kIp + 6, 0x2c40),
                        words({datagram.protocol * 256U, at | more, 0, id}) + piece)
            : with_body(with_word(with_word(frame, kIp + 4, id), kIp + 6, more << 13U | at / 8),
                        piece));
  }
  return fragments;
}

class Together : public testing::Test {
 protected:
  Together() {
    std::filesystem::create_directories(folder_);
    std::ofstream(folder_ / "a.rules")
        << R"(alert udp $HOME_NET any -> $EXTERNAL_NET 80 (content:"|ab ab|"; dsize:13; sid:1;))";
  }
  ~Together() override { std::filesystem::remove_all(folder_); }

  Config configured(const Names& names) const {
    Config config = config_of({}, 2, 4);
    for (const std::string& name : names) {
      std::ranges::copy(functions().at(name), std::back_inserter(config.chains[0].functions));
    }
    config.directory = folder_;
    return config;
  }

  bool has(const std::string& name) const { return std::ranges::count(names_, name) != 0; }

  // What left, while the shards move.
  std::vector<Bytes> send(std::vector<Bytes> frames) {
    const std::size_t before = rig_->host.sent.size();
    for (; !frames.empty(); frames.pop_back()) {
      std::swap(frames[random_.below(frames.size())], frames.back());
      rig_->host.offer(frames.back());
      if (random_.below(3) == 0) rig_->aim_for({.owner = static_cast<CoreId>(random_.below(2))});
      if (random_.below(2) == 0) rig_->run();
    }
    rig_->run();
    std::vector<Bytes> left;
    for (const auto& each : std::span(rig_->host.sent).subspan(before))
      left.push_back(each.frame());
    return left;
  }

  // `sent` has arrived as `received`. So must its fragments, and errors must find the way back.
  void expect_path(const Datagram& sent, const Datagram& received) {
    ASSERT_THAT(send({sent.frame()}), testing::ElementsAre(received.frame()));
    const std::uint16_t id = ++last_id_;
    ASSERT_THAT(send(fragments_of(sent, id)),
                testing::UnorderedElementsAreArray(fragments_of(received, id)));

    const bool six = is_ipv6(sent.frame());
    const Names routers =
        six ? Names{"2001:db8:9::1", "fd00:9::1"} : Names{"192.0.2.99", "10.9.9.9"};
    for (const std::string& hop : {received.destination, routers[0], routers[1]}) {
      SCOPED_TRACE("an error from " + hop);
      const std::vector<Bytes> errors = send({error_about(received, hop)});
      ASSERT_EQ(errors.size(), 1);
      const std::string sender = read(errors[0]).source;
      ASSERT_EQ(errors[0], error_about(sent, sender));
      ASSERT_FALSE(leaks(sender, sent.source)) << sender;
    }
  }

  bool leaks(const std::string& source, const std::string& destination) const {
    return has("nat") && source.starts_with("10.") && !destination.starts_with("10.");
  }

  void converse(const std::string& client, const std::string& server) {
    const Datagram request{.source = client,
                           .destination = server,
                           .source_port = ++last_port_,
                           .protocol = random_.below(2) == 0 ? kTcp : kUdp};
    SCOPED_TRACE(client + " to " + server + " over " + std::to_string(request.protocol));
    const std::vector<Bytes> opened = send({request.frame()});
    ASSERT_EQ(opened.size(), 1);
    const Datagram served = read(opened[0]);
    ASSERT_NE(served.source, served.destination);
    ASSERT_FALSE(leaks(served.source, served.destination));
    ASSERT_NO_FATAL_FAILURE(expect_path(request, served));
    ASSERT_NO_FATAL_FAILURE(expect_path(served.reversed(), request.reversed()));
    // The first packet, the same again, and its fragments.
    if (client.starts_with("10.") && server == "198.51.100.1" && request.protocol == kUdp) {
      alerts_ += 3;
    }
  }

  void try_out(const Names& names) {
    names_ = names;
    rig_ = std::make_unique<Rig>(configured(names));
    std::vector<std::pair<std::string, std::string>> ends{
        {"10.0.0.1", "198.51.100.1"}, {"10.0.0.2", "198.51.100.1"}, {"fd00::1", "2001:db8::1"}};
    if (has("loadbalancer")) {
      for (const char* client : {"198.51.100.9", "10.0.0.1", "10.1.0.1"}) {
        ends.emplace_back(client, "192.0.2.10");
      }
      for (const char* client : {"2001:db8::9", "fd00:1::1"}) {
        ends.emplace_back(client, "2001:db8:f::10");
      }
    }
    alerts_ = 0;
    for (int round = 0; round < 3; ++round) {
      for (const auto& [client, server] : ends) ASSERT_NO_FATAL_FAILURE(converse(client, server));
    }
    EXPECT_THAT(rig_->drops(), testing::IsEmpty());
    // Whether it sees a virtual address or a backend depends on its place.
    if (has("ids") && !has("loadbalancer")) {
      EXPECT_EQ(rig_->counts("edge/ids")["alerts"], alerts_);
    }
  }

  std::filesystem::path folder_ = testing::TempDir() + "together" + std::to_string(getpid());
  Names names_;
  std::unique_ptr<Rig> rig_;
  Random random_{1};
  std::uint16_t last_port_ = 5000;
  std::uint16_t last_id_ = 100;
  std::uint64_t alerts_ = 0;
};

TEST_F(Together, RepliesErrorsAndFragmentsGetHomeOrTheOrderIsRefused) {
  for (const Names& names : pairs_and_triples()) {
    SCOPED_TRACE(testing::PrintToString(names));
    const auto nat = std::ranges::find(names, "nat");
    if (nat != names.end() && std::ranges::find(names, "loadbalancer") < nat) {
      EXPECT_THAT(problems_of(configured(names)), testing::HasSubstr("must come before"));
    } else {
      ASSERT_NO_FATAL_FAILURE(try_out(names));
    }
  }
}

TEST(FirewallWithNat, LetsInWhatTheNatsFilteringWasToldToAdmit) {
  const FunctionConfig firewall{"firewall", R"({"rules": [{"allow": "src net 10.0.0.0/8"}]})"};
  for (const std::string filtering : {"", R"(, "filtering": "endpoint_independent")"}) {
    const FunctionConfig nat{
        "nat", R"({"inside": "10.0.0.0/8", "addresses": "203.0.113.1")" + filtering + "}"};
    for (Config config : {config_of({firewall, nat}), config_of({nat, firewall})}) {
      config.chains[0].shard_key = ShardKey::kInsideAddress;
      Rig rig(config);
      Datagram stranger = read(rig.pass(Datagram{}.frame())).reversed();
      stranger.source = "192.0.2.77";
      EXPECT_EQ(rig.pass(stranger.frame()).empty(), filtering.empty());
      ++stranger.destination_port;
      EXPECT_THAT(rig.pass(stranger.frame()), testing::IsEmpty());
    }
  }
}

}  // namespace
}  // namespace flowshift::test::together
