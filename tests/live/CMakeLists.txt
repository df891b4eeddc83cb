flowshift_test(live_tests SOURCES live_test.cc LIBRARIES flowshift_live)
