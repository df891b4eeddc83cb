flowshift_program(flowshift-worker frame_pools.cc main.cc)
target_link_libraries(flowshift-worker PRIVATE
  flowshift_agent flowshift_functions flowshift_live flowshift_replay flowshift_sim
  CLI11::CLI11 PkgConfig::dpdk)
