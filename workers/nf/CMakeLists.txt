# All that a plugin compiles against and links with, besides `base` and `net`.
add_library(flowshift_nf STATIC
  argument.cc config.cc destination.cc file_access.cc file_claims.cc filter.cc filter_boxes.cc
  function.cc inside.cc json_line.cc port_sides.cc synthetic_packet.cc scheduling_config.cc)
target_link_libraries(flowshift_nf PUBLIC flowshift_base flowshift_net PRIVATE PkgConfig::pcap)
flowshift_use_engine_headers(flowshift_nf)
