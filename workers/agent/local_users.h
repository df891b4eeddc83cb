// Who may call a worker without a certificate: root, and the worker's own user and group.
#pragma once

#include <string>

namespace flowshift {

// Asks the kernel who has the other end of an accepted socket. False if it cannot tell.
bool is_from_admitted_user(int connection);
// Whether an accepted socket's peer has none of this machine's addresses.
bool is_from_another_machine(int connection);
// What every other user is told.
std::string refusal_of_other_users();

}  // namespace flowshift
