# An object library, since nothing refers to a function but its own registration.
add_library(flowshift_functions OBJECT monitor.cc nat/nat.cc nat/pool.cc synthetic.cc)
target_link_libraries(flowshift_functions PUBLIC flowshift_engine)

if(BESS_ROOT)
  add_subdirectory(bess)
endif()
