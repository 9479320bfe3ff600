# Finding sources, and compiling them in groups.

# Sets `variable` to the .cc files in the given directories, relative to the calling CMakeLists.txt.
function(snapvm_sources variable)
  set(all)
  foreach(directory IN LISTS ARGN)
    file(GLOB sources CONFIGURE_DEPENDS ${directory}/*.cc)
    string(MAKE_C_IDENTIFIER ${directory} name)
    set(index 0)
    foreach(source IN LISTS sources)
      math(EXPR group "${index} / 10")
      math(EXPR index "${index} + 1")
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${name}${group})
    endforeach()
    list(APPEND all ${sources})
  endforeach()
  set(${variable} ${all} PARENT_SCOPE)
endfunction()

# Most of a compiler's time goes to the templates of Protobuf, Abseil and the standard library, so
# under CMAKE_UNITY_BUILD the sources of a directory are compiled ten at a time, in a third of the
# time. No group spans two directories: a private name need only be unique in its own.
function(snapvm_group_sources directory)
  get_directory_property(targets DIRECTORY ${directory} BUILDSYSTEM_TARGETS)
  if(targets)
    set_target_properties(${targets} PROPERTIES UNITY_BUILD_MODE GROUP)
  endif()
  get_directory_property(children DIRECTORY ${directory} SUBDIRECTORIES)
  foreach(child IN LISTS children)
    snapvm_group_sources(${child})
  endforeach()
endfunction()
