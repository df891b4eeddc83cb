add_library(flowshift_embedded STATIC EXCLUDE_FROM_ALL
  gates.cc mbuf_frames.cc core_registry.cc core_slot.cc source.cc worker.cc)
target_link_libraries(flowshift_embedded
  PRIVATE flowshift_agent flowshift_live flowshift_replay PkgConfig::dpdk)
