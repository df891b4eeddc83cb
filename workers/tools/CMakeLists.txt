add_subdirectory(trace)
add_subdirectory(verify)

# Timing means nothing under a sanitiser.
if(NOT FLOWSHIFT_SANITIZE)
  add_subdirectory(rig)
  add_subdirectory(calibrate)
endif()
