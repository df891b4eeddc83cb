add_library(flowshift_replay STATIC
  arena_frames.cc files.cc flow_listing.cc flow_renewer.cc flow_sizes.cc host.cc port.cc
  priority_marker.cc)
target_link_libraries(flowshift_replay PUBLIC flowshift_memory flowshift_sched flowshift_trace)
flowshift_use_engine_headers(flowshift_replay)
