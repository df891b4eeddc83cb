flowshift_test(agent_tests
  SOURCES agent_test.cc succession_test.cc
  LIBRARIES flowshift_agent flowshift_functions)
