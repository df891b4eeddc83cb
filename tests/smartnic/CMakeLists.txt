flowshift_test(smartnic_tests
  SOURCES nic_manager_test.cc xdp_program_test.cc
  LIBRARIES flowshift_agent flowshift_functions flowshift_live flowshift_sim)

flowshift_test(nic_rule_tests
  SOURCES marking_nic_test.cc nfp_limits_test.cc
  LIBRARIES flowshift_live PkgConfig::dpdk)
target_link_options(nic_rule_tests PRIVATE LINKER:--as-needed
  LINKER:--wrap=rte_flow_validate,--wrap=rte_flow_create,--wrap=rte_flow_destroy,--wrap=rte_flow_flush)
