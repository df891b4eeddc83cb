// Who may call a worker without a certificate: root, and the worker's own user and group.
#pragma once

#include <sys/types.h>

#include <string>

namespace flowshift {

// Asks the kernel who has the other end of an accepted socket. False if it cannot tell.
bool is_from_admitted_user(int connection);
// The same for a Unix socket, and for those two users alone.
bool is_from_root_or(uid_t user, int connection);
// Whether an accepted socket's peer is neither a socket nor an address of this machine.
bool is_from_another_machine(int connection);
// What every other user is told.
std::string refusal_of_other_users();

}  // namespace flowshift
