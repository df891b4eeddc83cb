#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "module.h"
#include "workers/embedded/source.h"

namespace flowshift::in_bess {

// Claims a receive queue of a BESS port for as long as the source lives. Throws
// std::invalid_argument.
std::shared_ptr<embedded::Source> read_port(const Module& user, const std::string& port,
                                            std::uint32_t queue);

}  // namespace flowshift::in_bess
