find_package(GTest REQUIRED)

# flowshift_test(name SOURCES ... LIBRARIES ...)
function(flowshift_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${test_SOURCES})
  target_link_libraries(${name} PRIVATE ${test_LIBRARIES} GTest::gmock GTest::gtest_main)
  target_compile_options(${name} PRIVATE -O1)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
endfunction()

add_subdirectory(trace)
add_subdirectory(engine)
add_subdirectory(agent)
