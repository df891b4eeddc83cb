# `make peers` builds these.
add_library(peers_feed MODULE feed.cc huge_pages.cc)
add_executable(peers_loop loop.cc)
foreach(target peers_feed peers_loop)
  target_link_libraries(${target} PRIVATE flowshift_net PkgConfig::dpdk ${CMAKE_DL_LIBS})
  target_link_options(${target} PRIVATE LINKER:--as-needed)
endforeach()
set_target_properties(peers_feed peers_loop PROPERTIES PREFIX ""
  LIBRARY_OUTPUT_DIRECTORY ${package_dir}/bin RUNTIME_OUTPUT_DIRECTORY ${package_dir}/bin)
add_custom_target(peers DEPENDS peers_feed peers_loop)
