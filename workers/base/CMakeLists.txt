add_library(flowshift_base STATIC draft_file.cc helper_call.cc json.cc reservation.cc text.cc)
target_link_libraries(flowshift_base PUBLIC fmt::fmt nlohmann_json::nlohmann_json)
target_compile_options(flowshift_base PRIVATE ${light_optimisation})
