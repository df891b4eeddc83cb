add_library(flowshift_base STATIC draft_file.cc reservation.cc text.cc)
target_link_libraries(flowshift_base PUBLIC fmt::fmt PRIVATE nlohmann_json::nlohmann_json)
