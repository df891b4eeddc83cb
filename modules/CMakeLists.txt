pkg_check_modules(vectorscan REQUIRED IMPORTED_TARGET GLOBAL libhs)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8)
pkg_check_modules(digests REQUIRED IMPORTED_TARGET GLOBAL libmd)
find_library(csv_library csv REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX /modules/bess/)
# An object library, since nothing refers to a function but its own registration.
add_library(flowshift_functions OBJECT ${sources})
target_link_libraries(flowshift_functions
  PUBLIC flowshift_engine PkgConfig::vectorscan
  PRIVATE PkgConfig::digests PkgConfig::pcap PkgConfig::pcre2 ZLIB::ZLIB ${csv_library})
flowshift_use_engine_headers(flowshift_functions)
if(NOT FLOWSHIFT_SANITIZE)
  # One unit for each function, so that none uses up another's allowance for inlining.
  set_target_properties(flowshift_functions PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(source ${sources})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME function)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${function})
  endforeach()
endif()

if(BESS_ROOT)
  add_subdirectory(bess)
endif()
