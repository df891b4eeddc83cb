flowshift_test(agent_tests
  SOURCES agent_test.cc local_users_test.cc succession_test.cc
  LIBRARIES flowshift_agent flowshift_functions)
