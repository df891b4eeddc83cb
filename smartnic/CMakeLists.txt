add_library(flowshift_simulated_nic STATIC simulated_nic.cc)
target_link_libraries(flowshift_simulated_nic PUBLIC flowshift_engine)

add_library(flowshift_xdp_nic STATIC xdp_features.cc xdp_nic.cc xdp_program.cc)
target_link_libraries(flowshift_xdp_nic PUBLIC flowshift_bpf)

add_library(flowshift_marking_nic STATIC marking_nic.cc)
target_link_libraries(flowshift_marking_nic PUBLIC flowshift_engine PRIVATE PkgConfig::dpdk)
