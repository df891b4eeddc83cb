// The firewall's zones, address sets and rule files.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "modules/firewall/zones.h"
#include "tests/engine/support/rig.h"

namespace flowshift::test::firewall_zones {
namespace {

using testing::HasSubstr;

class FirewallFiles : public testing::Test {
 protected:
  ~FirewallFiles() override { std::filesystem::remove(file_); }

  // FILE in `arguments` stands for a file with that text.
  Config with(std::string arguments, const std::string& text) {
    std::ofstream(file_, std::ios::binary) << text;
    arguments.replace(arguments.find("FILE"), 4, file_);
    return config_of({{"firewall", arguments}});
  }
  Config with_set(const std::string& text) {
    return with(R"({"default": "allow", "sets": {"bad": [{"file": "FILE"}]},
                    "rules": [{"deny": "any", "destination": "bad"}]})",
                text);
  }
  Config with_rules(const std::string& text) {
    return with(R"({"sets": {"dns": ["192.0.2.53"]}, "rules": [{"file": "FILE"}]})", text);
  }

  const std::string file_ = fmt::format("{}firewall-{}.txt", testing::TempDir(), getpid());
};

bool passes(Rig& rig, const std::string& destination, std::uint16_t port = 80) {
  const char* source = destination.find(':') == std::string::npos ? "10.0.0.1" : "2001:db8::1";
  const Datagram datagram{.source = source, .destination = destination, .destination_port = port};
  return !rig.pass(datagram.frame()).empty();
}

TEST_F(FirewallFiles, ASetHoldsItsAddressesHoweverTheFileWasSaved) {
  for (const char* text : {"192.0.2.1\n192.0.2.64/26\n192.0.2.10-192.0.2.12\n2001:db8:bad::/48\n",
                           "\xef\xbb\xbf# Bad\r\n\r\n  192.0.2.1\t# "
                           "One\r\n192.0.2.64/26\r\n192.0.2.10 - 192.0.2.12\r\n"
                           "192.0.2.65\r\n2001:DB8:BAD::/48"}) {
    Rig rig(with_set(text));
    for (int host = 0; host < 256; ++host) {
      const bool is_listed = host == 1 || (host >= 10 && host <= 12) || (host >= 64 && host < 128);
      EXPECT_NE(passes(rig, fmt::format("192.0.2.{}", host)), is_listed) << host;
    }
    EXPECT_FALSE(passes(rig, "2001:db8:bad:ffff::1"));
    EXPECT_TRUE(passes(rig, "2001:db8:bae::"));
  }
}

TEST_F(FirewallFiles, RulesFromAFileApplyInOrder) {
  Rig rig(with_rules("deny name=telnet dst port 23\r\n# Names\r\nallow destination=dns\r\n"));
  EXPECT_TRUE(passes(rig, "192.0.2.53"));
  EXPECT_FALSE(passes(rig, "192.0.2.53", 23));
  EXPECT_FALSE(passes(rig, "192.0.2.54"));
  EXPECT_EQ(rig.counts("edge/firewall"), (Counts{{"telnet", 1}, {"rule_2", 1}, {"default", 1}}));
}

TEST_F(FirewallFiles, AMistakeIsNamedByItsLine) {
  EXPECT_THAT(problems_of(with_set("192.0.2.1\n192.0.2.300\n")), HasSubstr(file_ + ":2: "));
  EXPECT_THAT(problems_of(with_rules("\nalow tcp\n")), HasSubstr(":2: unknown action 'alow'"));
  EXPECT_THAT(problems_of(with_rules("allow source=dsn\n")), HasSubstr(":1: unknown set 'dsn'"));
}

TEST(FirewallZones, AnExitInDoubtMayBeInAZoneButIsNotSurelySo) {
  firewall::Zone zone;
  zone.add(PortVlan(1), PortVlan(1, 100));
  Exits spread(PortVlan(1));
  EXPECT_TRUE(zone.surely_contains(spread));
  EXPECT_FALSE(zone.may_contain(Exits(PortVlan(2))));
  spread.add(PortVlan(2));
  Exits too_many(PortVlan(2));
  for (int vlan = 1; vlan < 40; ++vlan) too_many.add(PortVlan(vlan < 39 ? 2 : 1, vlan));
  for (const Exits& exits : {Exits(), spread, too_many}) {
    EXPECT_TRUE(zone.may_contain(exits));
    EXPECT_FALSE(zone.surely_contains(exits));
  }
}

}  // namespace
}  // namespace flowshift::test::firewall_zones
