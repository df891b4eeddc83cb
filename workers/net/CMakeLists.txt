add_library(flowshift_net STATIC address.cc address_numbers.cc address_space.cc fragment_tracker.cc parser.cc quote.cc)
target_link_libraries(flowshift_net PUBLIC fmt::fmt)
