flowshift_test(live_tests ALSO_UNDER thread
  SOURCES forwarding_test.cc live_test.cc pipe_port_test.cc
  LIBRARIES flowshift_live)

flowshift_test(pipe_tests ALSO_UNDER address thread
  SOURCES byte_pipe_test.cc pipe_file_test.cc
  LIBRARIES flowshift_pipe_file)
