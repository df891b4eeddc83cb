add_library(flowshift_replay STATIC files.cc flow_listing.cc host.cc port.cc)
target_link_libraries(flowshift_replay PUBLIC flowshift_threads flowshift_trace)
