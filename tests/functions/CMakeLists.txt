file(GLOB sources CONFIGURE_DEPENDS *_test.cc)
flowshift_test(function_tests
  SOURCES ${sources}
  LIBRARIES flowshift_coordinator flowshift_functions flowshift_state)
