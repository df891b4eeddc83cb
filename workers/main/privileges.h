#pragma once

#include <string>

namespace flowshift {

// Becomes `user`, unless that is empty, and gives up all capabilities for this thread and those
// that it starts. Throws std::invalid_argument or std::system_error.
void drop_privileges(const std::string& user);

}  // namespace flowshift
