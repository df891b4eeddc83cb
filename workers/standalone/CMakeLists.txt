pkg_check_modules(dpdk REQUIRED IMPORTED_TARGET libdpdk)

flowshift_program(flowshift-worker eal.cc frame_pools.cc main.cc replay_host.cc)
target_link_libraries(flowshift-worker PRIVATE
  flowshift_agent flowshift_functions flowshift_replay CLI11::CLI11 PkgConfig::dpdk)
target_link_options(flowshift-worker PRIVATE LINKER:--as-needed)
