add_subdirectory(memory)
add_subdirectory(traces)
add_subdirectory(verify)

# Timing means nothing under a sanitiser.
if(NOT FLOWSHIFT_SANITIZE)
  add_subdirectory(rig)
  add_subdirectory(calibration)
  add_subdirectory(benchmarks EXCLUDE_FROM_ALL)
  add_subdirectory(peers EXCLUDE_FROM_ALL)
endif()
