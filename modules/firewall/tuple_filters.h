// What can be said of a flow's first packet once only its addresses, ports and protocol are known.
#pragma once

#include "workers/nf/filter_boxes.h"

namespace flowshift::firewall {

// Whether the filter reads nothing else.
bool reads_only_tuple(const FilterProgram& filter);

// The filter's boxes, without what they demand of the rest of a packet.
std::vector<filter_boxes::Box> tuple_boxes_of(const FilterProgram& filter);

}  // namespace flowshift::firewall
