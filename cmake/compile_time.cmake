# What keeps a build from nothing short. Most of a file's compile time goes on its headers.

option(CMAKE_UNITY_BUILD "Compile each target as one file" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# For code that no packet passes through.
set(light_optimisation $<$<CONFIG:Release>:-O1>)
set(least_optimisation $<$<CONFIG:Release>:-Og>)

# For a file that only parses the command line. CLI11 takes long to optimise.
function(flowshift_command_line source)
  set_source_files_properties(${source} PROPERTIES
    COMPILE_OPTIONS ${least_optimisation} SKIP_PRECOMPILE_HEADERS ON)
endfunction()

# Makes a target whose precompiled headers others share. GCC optimises every user of the headers at
# the level of this target, whatever the user's own options say.
function(flowshift_precompile name)
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/${name}.cc)
  target_link_libraries(${name} PRIVATE fmt::fmt)
  target_precompile_headers(${name} PRIVATE ${ARGN})
endfunction()

set(engine_headers
  <chrono> <filesystem> <fstream> <map> <mutex> <set> <thread> <unordered_map>
  ${PROJECT_SOURCE_DIR}/workers/engine/shared_state.h)
flowshift_precompile(flowshift_engine_headers ${engine_headers})

# For fully optimised targets. One that uses DPDK cannot share them, for its -march and -include.
function(flowshift_use_engine_headers)
  foreach(target ${ARGN})
    target_link_libraries(${target} PRIVATE fmt::fmt)
    target_precompile_headers(${target} REUSE_FROM flowshift_engine_headers)
  endforeach()
endfunction()
