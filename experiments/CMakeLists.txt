add_subdirectory(traces)
if(BUILD_TESTING)
  add_subdirectory(benchmarks)
endif()
