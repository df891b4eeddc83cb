flowshift_test(engine_tests ALSO_UNDER address
  SOURCES backlog_test.cc connection_test.cc containers_test.cc core_test.cc flow_control_test.cc
    function_test.cc packet_test.cc rehome_test.cc
  LIBRARIES flowshift_coordinator flowshift_functions flowshift_logs flowshift_sched)

flowshift_test(thread_tests ALSO_UNDER thread
  SOURCES thread_test.cc topology_test.cc
  LIBRARIES flowshift_coordinator flowshift_functions flowshift_sched)
