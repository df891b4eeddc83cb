flowshift_test(smartnic_tests
  SOURCES keeper_test.cc xdp_program_test.cc
  LIBRARIES flowshift_agent flowshift_functions flowshift_sim flowshift_xdp_nic)
