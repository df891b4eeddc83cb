flowshift_test(cache_tests
  SOURCES occupancy_test.cc pointer_chase_test.cc
  LIBRARIES flowshift_cache)

# tests/operating/test_cache_monitoring.py preloads it into workers.
add_library(fake_resctrl MODULE fake_resctrl.cc)
add_dependencies(tests fake_resctrl)
