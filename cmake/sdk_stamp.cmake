# Names the headers that plugins compile against, so that a worker can refuse one built with others.
set(sdk_folders base net nf)
list(TRANSFORM sdk_folders PREPEND ${PROJECT_SOURCE_DIR}/workers/)
list(TRANSFORM sdk_folders APPEND /*.h OUTPUT_VARIABLE patterns)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${patterns})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})

set(digest "")
foreach(header ${headers})
  file(READ ${header} text)
  # A comment or a line break does not change what a plugin compiles to.
  string(REGEX REPLACE "//[^\n]*" "" text "${text}")
  string(REGEX REPLACE "[ \n]+" " " text "${text}")
  string(SHA256 own "${text}")
  string(SHA256 digest ${digest}${own})
endforeach()
string(SUBSTRING ${digest} 0 12 digest)
set(sdk_stamp ${PROJECT_VERSION}+${digest})
