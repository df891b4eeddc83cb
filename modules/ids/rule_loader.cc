#include "modules/ids/rule_loader.h"

#include <map>
#include <mutex>
#include <set>

#include "modules/ids/digest.h"
#include "modules/ids/rules/rule_parser.h"
#include "modules/ids/rules/syntax.h"
#include "modules/read_file.h"

namespace flowshift::ids {
namespace {

constexpr std::size_t kProblemsInAnError = 10;

// A list in YAML becomes a list in the syntax of rules.
std::string text_of(const Argument& variable) {
  const std::vector<Argument> items = variable.list();
  if (items.empty()) variable.refuse("needs at least one value");
  std::string text;
  for (const Argument& item : items) text.append(text.empty() ? "[" : ",").append(item.text());
  return text + ']';
}

struct Classtype {
  std::string description;
  std::uint32_t priority;
};

// All that the rules depend on.
struct Sources {
  struct File {
    std::string place(std::size_t line) const { return fmt::format("{}:{}", name.text(), line); }
    std::string describe(const Problem& problem) const {
      return fmt::format("{}: {}", place(problem.line), problem.cause);
    }

    Argument name;
    std::string text;
  };

  explicit Sources(Setup& setup) : vars(setup.arguments().optional("vars")) {
    if (vars && !vars->is_mapping()) vars->refuse("must be a mapping");
    if (vars) {
      for (const auto& [name, value] : vars->entries()) variables[name] = text_of(value);
    }
    // Otherwise it would be empty, and most rules with it.
    if (variables.contains("HOME_NET") && equals_nocase(variables["HOME_NET"], "[any]")) {
      variables.try_emplace("EXTERNAL_NET", "[any]");
    }
    const Argument names = setup.arguments().required("rules");
    for (const Argument& name : names.list()) {
      files.push_back({.name = name, .text = read_file(setup, name)});
    }
    if (files.empty()) names.refuse("needs at least one file");
    if (const auto name = setup.arguments().optional("classification")) {
      read_lines(setup, *name, [&](std::string_view line, std::size_t) { add_classtype(line); });
    }
  }

  void add_classtype(std::string_view line) {
    const bool is_classification =
        consume(line, "config") && consume(line, "classification") && consume(line, ":");
    const std::size_t first = line.find(',');
    const std::size_t second = line.rfind(',');
    if (!is_classification || first == second) {
      throw BadRule("a line must be: config classification: name,description,priority");
    }
    classtypes[lower_case(trimmed(line.substr(0, first)))] = {
        .description = std::string(trimmed(line.substr(first + 1, second - first - 1))),
        .priority = number("the priority", line.substr(second + 1), 1, 255)};
  }

  std::string digest() const {
    std::string all;
    const auto add = [&](std::string_view part) { all.append(as_text(sha256_of(part))); };
    for (const File& file : files) {
      add(file.name.text());
      add(file.text);
    }
    for (const auto& [name, value] : variables) add(fmt::format("${}={}", name, value));
    for (const auto& [name, type] : classtypes) {
      add(fmt::format("{},{},{}", name, type.description, type.priority));
    }
    return all;
  }

  std::optional<Argument> vars;
  std::map<std::string, std::string> variables;
  std::vector<File> files;
  std::map<std::string, Classtype> classtypes;
};

struct Compiled {
  std::optional<RuleSet> set;
  std::vector<std::vector<Problem>> problems;  // Of each file.
  std::set<std::string> used_variables;
};

class Compiler {
 public:
  explicit Compiler(const Sources& sources) : sources_(&sources) {}

  Compiled run() && {
    for (const Sources::File& file : sources_->files) read(file);
    const std::uint32_t variables = fingerprint_of_variables();
    for (Rule& rule : rules_) {
      rule.fingerprint ^= variables;
      const auto type = sources_->classtypes.find(lower_case(rule.category));
      if (type == sources_->classtypes.end()) continue;
      rule.category = type->second.description;
      rule.priority = rule.priority.value_or(type->second.priority);
    }
    compiled_.set.emplace(std::move(rules_));
    return std::move(compiled_);
  }

 private:
  void read(const Sources::File& file) {
    const Variables variables = [&](const std::string& name) -> std::optional<std::string> {
      compiled_.used_variables.insert(name);
      const auto found = sources_->variables.find(name);
      return found == sources_->variables.end() ? std::nullopt : std::optional(found->second);
    };
    ParsedRules parsed = parse_rules(file.text, variables, shared_);
    rules_read_ += parsed.rules.size() + parsed.problems.size();
    if (parsed.has_too_many || rules_read_ > kMaxRules) {
      file.name.refuse(fmt::format("{}: more than {} rules in all", file.name.text(), kMaxRules));
    }
    const bool has_rules = !parsed.rules.empty();
    for (Rule& rule : parsed.rules) {
      const auto [first, is_new] = places_.try_emplace({rule.gid, rule.sid}, &file, rule.line);
      if (is_new) {
        rules_.push_back(std::move(rule));
        continue;
      }
      const auto [its_file, its_line] = first->second;
      parsed.problems.push_back({.line = rule.line,
                                 .cause = fmt::format("sid {} is already used at {}", rule.sid,
                                                      its_file->place(its_line))});
    }
    std::ranges::sort(parsed.problems, {}, &Problem::line);
    // One file of a public set may be empty, or all about another protocol.
    if (!has_rules && rules_.empty() && &file == &sources_->files.back()) {
      refuse_as_useless(file, parsed.problems);
    }
    if (!has_rules && parsed.problems.empty()) parsed.problems.push_back({.line = 0});
    compiled_.problems.push_back(std::move(parsed.problems));
  }

  std::uint32_t fingerprint_of_variables() const {
    std::uint32_t fingerprint = 0;
    for (const auto& [name, value] : sources_->variables) {
      if (!compiled_.used_variables.contains(name)) continue;
      fingerprint = fingerprint_of(name + value, fingerprint);
    }
    return fingerprint;
  }

  [[noreturn]] static void refuse_as_useless(const Sources::File& file,
                                             std::span<const Problem> all) {
    std::vector<ConfigProblem> problems{
        {.path = file.name.path(), .cause = file.name.text() + " has no usable rule"}};
    for (const Problem& problem : all.first(std::min(all.size(), kProblemsInAnError))) {
      problems.push_back({.path = file.name.path(), .cause = file.describe(problem)});
    }
    throw ConfigError(std::move(problems));
  }

  const Sources* sources_;
  Compiled compiled_;
  SharedNames shared_;
  std::vector<Rule> rules_;
  std::size_t rules_read_ = 0;
  // The file and line of each gid and sid.
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::pair<const Sources::File*, std::size_t>>
      places_;
};

// A set stays here for as long as some function uses it, which covers an `apply`.
std::shared_ptr<const Compiled> compiled_from(const Sources& sources) {
  static std::mutex mutex;
  static std::map<std::string, std::weak_ptr<const Compiled>> in_use;
  const std::scoped_lock lock(mutex);
  std::erase_if(in_use, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<const Compiled>& entry = in_use[sources.digest()];
  std::shared_ptr<const Compiled> compiled = entry.lock();
  if (!compiled) entry = compiled = std::make_shared<const Compiled>(Compiler(sources).run());
  return compiled;
}

}  // namespace

std::shared_ptr<const RuleSet> load_rules(Setup& setup) {
  const Sources sources(setup);
  const std::shared_ptr<const Compiled> compiled = compiled_from(sources);
  for (std::size_t i = 0; i < sources.files.size(); ++i) {
    const Sources::File& file = sources.files[i];
    for (const Problem& problem : compiled->problems[i]) {
      setup.warn(file.name, problem.line == 0
                                ? file.name.text() + " has no rule"
                                : fmt::format("{}; the rule is left out", file.describe(problem)));
    }
  }
  // A misspelt HOME_NET would otherwise leave the default in force, unnoticed.
  for (const auto& [name, value] : sources.variables) {
    const auto given = sources.vars ? sources.vars->optional(name) : std::nullopt;
    if (!given || compiled->used_variables.contains(name)) continue;
    setup.warn(*given, fmt::format("no rule uses {}", shown('$' + name)));
  }
  return {compiled, &compiled->set.value()};  // NOLINT(bugprone-unchecked-optional-access)
}

}  // namespace flowshift::ids
