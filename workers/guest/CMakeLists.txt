add_library(flowshift_guest STATIC EXCLUDE_FROM_ALL
  gates.cc mbuf_frames.cc roster.cc seat.cc source.cc worker.cc)
target_link_libraries(flowshift_guest
  PRIVATE flowshift_agent flowshift_live flowshift_replay PkgConfig::dpdk)
