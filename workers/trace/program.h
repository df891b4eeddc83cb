// What the programs that read traces share: how they report a result, a warning or an error.
#pragma once

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <iostream>
#include <stdexcept>
#include <string>

#include "workers/trace/trace_error.h"

namespace flowshift::program {

constexpr int kBadInput = 2;

// False if the caller asked for help, which it has then printed. Throws std::invalid_argument.
inline bool parse_arguments(CLI::App& app, int argc, char** argv) try {
  app.parse(argc, argv);
  return true;
} catch (const CLI::Success& help) {
  app.exit(help);
  return false;
} catch (const CLI::ParseError& error) {
  throw std::invalid_argument(error.what());
}

inline void warn(const std::string& text) { std::cerr << "warning: " << text << '\n'; }

void print_result(const auto& result) {
  if (!(std::cout << result << '\n' << std::flush))
    throw std::runtime_error("cannot write to standard output");
}

// Prints the error that ends the program, and returns the exit status for it.
inline int report_error(const std::exception& error) {
  std::cerr << std::string(error.what()) + '\n';
  const bool is_bad_input = dynamic_cast<const TraceError*>(&error) != nullptr ||
                            dynamic_cast<const std::invalid_argument*>(&error) != nullptr;
  return is_bad_input ? kBadInput : EXIT_FAILURE;
}

}  // namespace flowshift::program
