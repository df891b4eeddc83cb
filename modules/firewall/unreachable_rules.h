#pragma once

#include <cstddef>
#include <optional>

#include "modules/firewall/classifier.h"

namespace flowshift::firewall {

// If earlier filters are sure to take every packet that this one matches, the last of those. It may
// miss some. The filter must be able to match.
std::optional<std::size_t> shadowing_filter(const Classifier& classifier, const Veto& veto,
                                            std::size_t filter);

}  // namespace flowshift::firewall
