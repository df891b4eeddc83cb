add_subdirectory(memory)

# Timing means nothing under a sanitiser.
if(NOT FLOWSHIFT_SANITIZE)
  add_subdirectory(benchmarks EXCLUDE_FROM_ALL)
  add_subdirectory(peers EXCLUDE_FROM_ALL)
endif()
