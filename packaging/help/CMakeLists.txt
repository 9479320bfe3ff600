# Man pages and completion. Both follow from the programs' own tables, and list nothing themselves.

add_library(snapvm_help STATIC daemon_help.cc)
target_link_libraries(snapvm_help PUBLIC snapvm_cli)

add_executable(snapvm-complete complete.cc)
set_target_properties(snapvm-complete PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${SNAPVM_LIBEXEC_DIR})

add_executable(write_man_pages man_pages.cc)
set_target_properties(write_man_pages PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

foreach(target snapvm-complete write_man_pages)
  target_link_libraries(${target} PRIVATE snapvm_help)
  target_link_options(${target} PRIVATE -Wl,--as-needed)
endforeach()

set(directory ${CMAKE_CURRENT_BINARY_DIR}/man)
add_custom_command(
  OUTPUT ${directory}/man8/snapvmd.8
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${directory}
  COMMAND ${CMAKE_COMMAND} -E make_directory ${directory}/man1 ${directory}/man8
  COMMAND write_man_pages $<TARGET_FILE:snapvmd> ${directory}
  DEPENDS write_man_pages snapvmd
  COMMENT "Writing the man pages"
  VERBATIM)
add_custom_target(snapvm_man_pages ALL DEPENDS ${directory}/man8/snapvmd.8)
