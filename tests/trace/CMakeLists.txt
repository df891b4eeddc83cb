flowshift_test(trace_test
  SOURCES generator_test.cc reader_test.cc sequence_test.cc
  LIBRARIES flowshift_generator flowshift_trace ZLIB::ZLIB)
