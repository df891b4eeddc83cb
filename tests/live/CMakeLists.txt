flowshift_test(live_tests ALSO_UNDER thread
  SOURCES forwarding_test.cc live_test.cc offload_test.cc pipe_port_test.cc shared_port_test.cc
  LIBRARIES flowshift_functions flowshift_live)

flowshift_test(pipe_tests ALSO_UNDER address thread
  SOURCES byte_pipe_test.cc pipe_file_test.cc
  LIBRARIES flowshift_pipe_file)

flowshift_test(ethdev_tests
  SOURCES ethdev_test.cc
  LIBRARIES flowshift_dpdk PkgConfig::dpdk)
foreach(call dev_info_get dev_callback_register dev_configure rx_queue_setup dev_rss_hash_conf_get
    link_get_nowait stats_get dev_start dev_stop dev_reset)
  target_link_options(ethdev_tests PRIVATE LINKER:--wrap=rte_eth_${call})
endforeach()
foreach(call dev_adjust_nb_rx_tx_desc dev_callback_unregister dev_close dev_is_removed
    dev_rss_hash_update promiscuous_enable stats_reset tx_queue_setup)
  target_link_options(ethdev_tests PRIVATE
    LINKER:--wrap=rte_eth_${call},--defsym=__wrap_rte_eth_${call}=__wrap_succeed)
endforeach()
