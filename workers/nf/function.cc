#include "workers/nf/function.h"

namespace flowshift {

FunctionRegistry& function_registry() noexcept {
  static FunctionRegistry registry;
  return registry;
}

std::vector<Fuser>& fusers() noexcept {
  static std::vector<Fuser> all;
  return all;
}

}  // namespace flowshift
