add_library(flowshift_trace STATIC
  byte_source.cc
  capture_reader.cc
  file_source.cc
  gzip_source.cc
  input_buffer.cc
  link_layer.cc
  load_profile.cc
  pcap_reader.cc
  pcap_writer.cc
  pcapng_reader.cc
  portable_math.cc
  timeline.cc
  trace_sequence.cc)
target_link_libraries(flowshift_trace PUBLIC ZLIB::ZLIB PRIVATE fmt::fmt PkgConfig::pcap)
# A seed must give the same arrivals on every processor.
target_compile_options(flowshift_trace PRIVATE -ffp-contract=off)
