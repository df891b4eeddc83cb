flowshift_test(live_tests UNDER thread
  SOURCES forwarding_test.cc live_test.cc
  LIBRARIES flowshift_live)
