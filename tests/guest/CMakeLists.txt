flowshift_test(guest_tests
  SOURCES guest_test.cc
  LIBRARIES flowshift_dpdk flowshift_functions flowshift_guest flowshift_proto PkgConfig::dpdk)
set_tests_properties(guest_tests PROPERTIES TIMEOUT 300)
