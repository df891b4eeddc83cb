add_library(flowshift_base STATIC reservation.cc)
target_link_libraries(flowshift_base PUBLIC fmt::fmt)
