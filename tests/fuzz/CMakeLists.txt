# Built with Clang, these are libFuzzer programs. Otherwise they mutate blindly, from a seed.
add_custom_target(fuzzers)
if(NOT FLOWSHIFT_SANITIZE MATCHES fuzzer)
  add_library(fuzz_driver STATIC driver.cc)
endif()

function(flowshift_fuzzer name)
  add_executable(fuzz_${name} ${name}.cc)
  target_link_libraries(fuzz_${name} PRIVATE
    ${ARGN} $<IF:$<TARGET_EXISTS:fuzz_driver>,fuzz_driver,-fsanitize=fuzzer>)
  flowshift_use_engine_headers(fuzz_${name})
  add_dependencies(fuzzers fuzz_${name})
endfunction()

flowshift_fuzzer(captures flowshift_trace)
flowshift_fuzzer(intrusion flowshift_coordinator flowshift_functions flowshift_logs)
flowshift_fuzzer(packets flowshift_coordinator flowshift_functions flowshift_logs)
flowshift_fuzzer(router flowshift_live)
flowshift_fuzzer(rules flowshift_functions)
flowshift_fuzzer(seeded_fault)
flowshift_fuzzer(subscribers flowshift_coordinator flowshift_functions flowshift_logs)
flowshift_fuzzer(verifier flowshift_dissector)
