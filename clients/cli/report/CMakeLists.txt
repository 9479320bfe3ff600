# The files in page/ become the string constants of a generated header.
function(snapvm_read_page variable)
  list(TRANSFORM ARGN PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/page/ OUTPUT_VARIABLE paths)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${paths})
  set(all "")
  foreach(path IN LISTS paths)
    file(READ ${path} text)
    string(APPEND all "${text}")
  endforeach()
  set(${variable} "${all}" PARENT_SCOPE)
endfunction()

snapvm_read_page(html page.html)
snapvm_read_page(style page.css)
# One script, so each file may use what those before it define.
snapvm_read_page(script text.js detail.js timeline.js overview.js)
configure_file(page_files.h.in generated/page_files.h @ONLY)

target_include_directories(snapvm_cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(snapvm_cli PRIVATE nlohmann_json::nlohmann_json)
