flowshift_test(embedded_tests
  SOURCES embedded_test.cc
  LIBRARIES flowshift_dpdk flowshift_functions flowshift_embedded flowshift_proto PkgConfig::dpdk)
