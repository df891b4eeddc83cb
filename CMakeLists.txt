cmake_minimum_required(VERSION 3.22)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(flowshift VERSION ${version} LANGUAGES CXX)

set(FLOWSHIFT_SANITIZE "" CACHE STRING "Sanitisers to build with, such as address,undefined")
set(BESS_ROOT "" CACHE PATH "A built BESS tree, to build the plugin against")
option(FLOWSHIFT_ALL_PROGRAMS "Also build the programs of `trace`, `verify` and `calibrate`" ON)
option(BUILD_TESTING "Define the target `tests`, which needs GoogleTest" OFF)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12)
  message(FATAL_ERROR "Flowshift needs g++ 12 or later, and this is ${CMAKE_CXX_COMPILER_VERSION}")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_INSTALL_MESSAGE NEVER)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -Wno-psabi
  -fstack-protector-strong)
# Plugins link the libraries. Programs get the same option, so that they can share precompiled headers.
add_compile_options(-fPIC)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_compile_options(-march=x86-64-v2 -mprfchw)  # What DPDK needs anyway, and prefetch for writing.
endif()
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

include(cmake/compile_time.cmake)
include(cmake/python_package.cmake)
include(cmake/sdk_stamp.cmake)
add_subdirectory(proto)
add_subdirectory(workers)
add_subdirectory(smartnic)
add_subdirectory(modules)
add_subdirectory(sdk)
if(FLOWSHIFT_ALL_PROGRAMS)
  add_subdirectory(experiments)
endif()
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests EXCLUDE_FROM_ALL)
endif()
