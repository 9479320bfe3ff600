# The layers of server/. See docs/architecture.md.

# Makes the library snapvm_server_NAME of the directory NAME. It may use the layers after ABOVE,
# those that they use, and the libraries after PUBLIC and PRIVATE.
#
# The build fails if it uses more. A static library is never linked by itself, so each layer is also
# linked whole into an empty program, with only those. That would miss what a header defines, so its
# includes are checked too.
function(snapvm_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "ABOVE;PUBLIC;PRIVATE")
  set(target snapvm_server_${name})
  snapvm_sources(sources ${name})
  add_library(${target} STATIC ${sources})
  target_link_libraries(${target} PUBLIC ${layer_PUBLIC} PRIVATE ${layer_PRIVATE})

  set(visible ${name})
  foreach(lower IN LISTS layer_ABOVE)
    target_link_libraries(${target} PUBLIC snapvm_server_${lower})
    get_target_property(more snapvm_server_${lower} SNAPVM_VISIBLE_LAYERS)
    list(APPEND visible ${more})
  endforeach()
  list(REMOVE_DUPLICATES visible)
  set_target_properties(${target} PROPERTIES SNAPVM_VISIBLE_LAYERS "${visible}")
  if(SNAPVM_SANITIZER)
    return()
  endif()

  set(check check_layer_${name})
  add_executable(${check} $<TARGET_OBJECTS:snapvm_empty_main> $<TARGET_OBJECTS:${target}>)
  target_link_libraries(${check} PRIVATE ${target})
  target_link_options(${check} PRIVATE -Wl,--no-gc-sections -s)
  set_target_properties(${check} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  list(JOIN visible "|" pattern)
  add_custom_command(TARGET ${check} PRE_LINK VERBATIM
    COMMAND ${CMAKE_COMMAND} -DDIRECTORY=${CMAKE_CURRENT_SOURCE_DIR}/${name} -DVISIBLE=${pattern}
            -P ${PROJECT_SOURCE_DIR}/cmake/check_includes.cmake)
endfunction()

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty_main.cc CONTENT "int main() {}\n")
add_library(snapvm_empty_main OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/empty_main.cc)
