# Each back end compiles as one file with the ports that use it.
target_sources(flowshift_sim PRIVATE simulated_nic.cc)
target_sources(flowshift_live PRIVATE xdp_features.cc xdp_nic.cc)
flowshift_bpf_object(flowshift_live nic kNicObject nic.bpf.c)
flowshift_bpf_object(flowshift_live card kCardObject nic.bpf.c -DFOR_CARD)
target_sources(flowshift_dpdk PRIVATE marking_nic.cc)
