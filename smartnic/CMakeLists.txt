# Each back end compiles as one file with the ports that use it.
target_sources(flowshift_sim PRIVATE simulated_nic.cc)
target_sources(flowshift_live PRIVATE xdp_features.cc xdp_nic.cc xdp_program.cc)
target_sources(flowshift_dpdk PRIVATE marking_nic.cc)
