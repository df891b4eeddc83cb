#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "modules/subscribers/csv.h"
#include "modules/subscribers/listing.h"
#include "tests/functions/subscribers.h"

namespace flowshift::test::listing {
namespace {

std::string rows_of(const std::string& file) try {
  std::string rows;
  subscribers::read_listings(decoded(file), [&](const auto& row, std::size_t /*line*/) {
    for (const std::string_view cell : {row.outer, row.inner, row.plan, row.group})
      rows.append(cell) += '/';
  });
  return rows;
} catch (const LineError& error) {
  return std::to_string(error.line) + ": " + error.what();
}

std::string utf16(const std::string& ascii) {
  std::string bytes = "\xff\xfe";
  for (const char c : ascii) bytes += {c, '\0'};
  return bytes;
}

TEST(SubscriberFiles, ReadTheSameHoweverTheyWereSaved) {
  const std::string files[] = {
      "outer,inner,plan,group\n1,2,home,north\n3,4-5,basic,\n",
      "\xef\xbb\xbfouter,inner,plan,group\r\n1,2,home,north\r\n3,4-5,basic",
      "outer,inner,plan,group\r1,2,home,north\r3,4-5,basic,,,\r,,,\r",
      "sep=;\nSubscribers, December\n\nS-VLAN ID;C-VLAN "
      "ID;Plan;Group\n1;2;home;north\n3;4-5;basic;\n",
      "#,Group name,\"Inner VLAN\",OUTER_TAG, plan \n\"A, \"\"B\"\"\nC\",north, 2 "
      ",\"1\",home\n#1001 "
      "dish,,4-5,3,basic\n",
      "outer,inner,plan,group\n# It's "
      "\"new\n1,2,home\xc2\xa0,north\nplan,inner,outer\nbasic,4-5,3\n",
      utf16("outer\tinner\tplan\tgroup\r\n1\t2\thome\tnorth\r\n3\t4-5\tbasic\t\r\n"),
  };
  for (const std::string& file : files)
    EXPECT_EQ(rows_of(file), "1/2/home/north/3/4-5/basic//") << file;
}

TEST(SubscriberFiles, AreRefusedWithTheLine) {
  const std::pair<std::string, std::string> cases[] = {
      {"", "1: needs a header with the columns 'outer' and 'inner'"},
      {"1,2,home\n", "1: needs a header"},
      {"7,8\nouter,inner\n1,2\n", "1: a subscriber is above the header"},
      {"outer,inner,note\n1,1,\"Joe\" garage\n1,2,\n1,3,\"x\"\n", "2: has a stray quotation mark"},
      {"\nouter,inner,svlan\n", "2: another column means the same as 'outer'"},
      {"outer,inner\n1,2\n1,024,7\n", "3: has 3 cells, but the header has 2"},
      {"outer,inner,note\n1,2,\"a\nb\"\n3,4,\"open\n5,6\n",
       "4: has a quotation mark that is never closed"},
      {utf16("outer,inner\n1,2") + "x", "2: is not valid UTF-16"},
      {"outer,inner\n" + std::string(20'000, ','), "2: has more than 16384 columns"},
  };
  for (const auto& [file, message] : cases)
    EXPECT_THAT(rows_of(file), testing::StartsWith(message));
}

std::string problems_in(const std::string& rows, const std::string& sources = R"("list.csv")") {
  Config config = subscriber_config(
      {{"qos", R"({"plans": {"home": "1Mbps"}, "subscribers": )" + sources + "}"}});
  config.directory = testing::TempDir() + "subscribers-" + std::to_string(getpid());
  std::filesystem::create_directories(config.directory);
  std::ofstream(config.directory + "/list.csv") << "outer,inner,plan\n" << rows;
  const std::string problems = problems_of(config);
  std::filesystem::remove_all(config.directory);
  return problems;
}

TEST(Subscribers, AreRefusedWithThePlaceAndTheCause) {
  EXPECT_EQ(problems_in("1.0,001,HOME\n1,2 - 9,\n2..4094,1\u20134094\n"), "accepted");
  const std::pair<std::string, std::string> cases[] = {
      {"", "lists no subscriber"},
      {"1,1\n2,2\n1,1\n", "list.csv:4: duplicate subscriber 1.1; list.csv:2 already has it"},
      {"7,50\n1-9,1-99\n", "list.csv:3: duplicate subscriber 7.50; list.csv:2 already has it"},
      {"1,1-5\n1,5-6\n", "list.csv:3: duplicate subscriber 1.5; list.csv:2 already has it"},
      {"0,1\n",
       "list.csv:2: the outer tag must be from 1 to 4094, or a range such as 100-199, not '0'"},
      {"1,4095\n", "list.csv:2: the inner tag must be from 1 to 4094"},
      {"1,9-3\n", "list.csv:2: the inner tag must be"},
      {"1,1.000\n", "list.csv:2: the inner tag must be"},
      {"1,01-Dec\n", "list.csv:2: the inner tag must be"},
      {"1\n", "list.csv:2: the inner tag is missing"},
      {"1,1,hone\n", "list.csv:2: unknown plan 'hone'; did you mean 'home'?"},
  };
  for (const auto& [rows, message] : cases) {
    EXPECT_THAT(problems_in(rows),
                testing::StartsWith("chains.0.functions.0.qos.subscribers: " + message));
  }
  EXPECT_THAT(
      problems_in("1,1\n", R"(["list.csv", {"outer": 1, "inner": 1}])"),
      testing::EndsWith("subscribers.1: duplicate subscriber 1.1; list.csv:2 already has it"));
}

}  // namespace
}  // namespace flowshift::test::listing
