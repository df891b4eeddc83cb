// Reads the options of one rule that name buffers and check their bytes.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "modules/ids/rules/checks.h"

namespace flowshift::ids {

// By the whole text of the option. Many rules have the same.
using Regexes = std::map<std::string, std::shared_ptr<const Regex>, std::less<>>;

// Each call throws BadRule.
class CheckParser {
 public:
  explicit CheckParser(Regexes& regexes) : regexes_(&regexes) {}

  // False if the keyword is not of this kind.
  bool read(std::string_view keyword, std::string_view value);
  std::vector<Clause> finish();

 private:
  // Checks with the same place form a clause. Each mention of a list is another place.
  struct Place {
    View view;
    std::size_t mention = 0;

    friend bool operator==(const Place&, const Place&) = default;
  };
  struct Placed {
    Place place;
    Check check;
  };

  bool read_buffer(std::string_view keyword, std::string_view value);
  bool read_transform(std::string_view keyword);
  bool read_modifier(std::string_view keyword, std::string_view value);
  bool read_check(std::string_view keyword, std::string_view value);
  void read_pcre(std::string_view value);
  void read_byte_test(std::string_view value);
  void read_byte_jump(std::string_view value);
  void read_byte_extract(std::string_view value);
  void read_byte_math(std::string_view value);
  void read_isdataat(std::string_view value);
  void read_urilen(std::string_view value);
  void read_base64_decode(std::string_view value);
  void read_dns_field(std::string_view keyword, std::string_view value);

  Operand operand(std::string_view what, std::string_view text, std::int64_t least,
                  std::int64_t most) const;
  std::uint8_t declare(std::string_view name);
  Placed& last_content(std::string_view keyword);
  void add(Check check, bool is_relative = false);
  void add_to(BufferId buffer, Check check);
  void leave_buffer() const;

  Regexes* regexes_;
  std::vector<Placed> checks_;
  std::vector<std::string> variables_;
  std::optional<Place> sticky_;
  bool is_sticky_used_ = true;
};

}  // namespace flowshift::ids
