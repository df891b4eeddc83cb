cmake_minimum_required(VERSION 3.22)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(flowshift VERSION ${version} LANGUAGES CXX)

set(FLOWSHIFT_SANITIZE "" CACHE STRING "Sanitisers to build with, such as address,undefined")
set(BESS_ROOT "$ENV{BESS_ROOT}" CACHE PATH "A built BESS tree, to build the plugin against")
option(BUILD_TESTING "Build the tests and benchmarks" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
# Most of a file's compile time goes on headers, so a target compiles as one file.
option(CMAKE_UNITY_BUILD "Compile each target as one file" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -fstack-protector-strong)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_compile_options(-march=x86-64-v2 -mprfchw)  # What DPDK needs anyway, and prefetch for writing.
endif()
set(light_optimisation $<$<CONFIG:Release>:-O1>)  # For code that is not hot.
include_directories(${PROJECT_SOURCE_DIR})
if(FLOWSHIFT_SANITIZE)
  add_compile_options(-fsanitize=${FLOWSHIFT_SANITIZE} -fno-sanitize-recover=all -Og -g1)
  add_link_options(-fsanitize=${FLOWSHIFT_SANITIZE})
  # These take a third of the compile time, and AddressSanitizer catches most of what they would.
  if(FLOWSHIFT_SANITIZE MATCHES address AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    add_compile_options(-fno-sanitize=null,object-size,pointer-overflow,vptr
      --param=asan-instrumentation-with-call-threshold=0)
  endif()
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(pcap REQUIRED IMPORTED_TARGET libpcap)

include(cmake/python_package.cmake)
include(cmake/sdk_stamp.cmake)
add_subdirectory(proto)
add_subdirectory(workers)
add_subdirectory(smartnic)
add_subdirectory(modules)
add_subdirectory(sdk)
add_subdirectory(experiments)
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
  if(NOT FLOWSHIFT_SANITIZE)
    # tests/faults links it again, with a seeded fault in one file.
    set_target_properties(flowshift_coordinator PROPERTIES UNITY_BUILD OFF)
  endif()
endif()
