add_library(flowshift_packet STATIC address.cc address_space.cc fragment_tracker.cc parser.cc quote.cc)
target_link_libraries(flowshift_packet PUBLIC fmt::fmt)
