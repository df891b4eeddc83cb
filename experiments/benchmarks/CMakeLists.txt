add_library(flowshift_scheduling_benchmarks OBJECT scheduling/measured.cc
  scheduling/measured_trial.cc scheduling/simulated.cc scheduling/simulated_trial.cc
  scheduling/trial.cc)
target_link_libraries(flowshift_scheduling_benchmarks PRIVATE flowshift_calibration)

add_library(flowshift_qos_benchmark OBJECT
  qos/contest.cc qos/ours.cc qos/rte_sched.cc
  ../peers/huge_pages.cc)
target_link_libraries(flowshift_qos_benchmark PRIVATE
  flowshift_calibration flowshift_dpdk PkgConfig::dpdk)

add_executable(benchmark
  firewall.cc handoff.cc ids.cc main.cc nat.cc nat_setup.cc pipes.cc routing.cc scale.cc
  simulator.cc stalls.cc succession.cc)
target_link_libraries(benchmark PRIVATE
  flowshift_agent flowshift_calibration flowshift_functions flowshift_live
  flowshift_qos_benchmark flowshift_scheduling_benchmarks)

add_library(flowshift_arena_benchmark OBJECT arena.cc)
target_link_libraries(flowshift_arena_benchmark PUBLIC flowshift_memory_models)
target_link_libraries(benchmark PRIVATE flowshift_arena_benchmark)

add_executable(packet_loop packet_loop.cc)

add_executable(read_traces read_traces.cc)
target_link_libraries(read_traces PRIVATE flowshift_trace)
