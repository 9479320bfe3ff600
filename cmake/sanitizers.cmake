# The builds of the presets `address` and `thread`. See tests/fuzz/README.md.

set(SNAPVM_SANITIZER "" CACHE STRING "address (with undefined behaviour), thread, or nothing")

# Has `target` built with the programs of libexec/ that it starts.
function(snapvm_needs_helpers target)
  if(NOT SNAPVM_SANITIZER)
    add_dependencies(${target} ${ARGN})
  endif()
endfunction()

if(NOT SNAPVM_SANITIZER)
  return()
elseif(SNAPVM_SANITIZER STREQUAL "address")
  set(flags -fsanitize=address,undefined -fno-sanitize-recover=all)
  # An index past the end of a view or a string is often still inside its allocation.
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
elseif(SNAPVM_SANITIZER STREQUAL "thread")
  set(flags -fsanitize=thread)
else()
  message(FATAL_ERROR "SNAPVM_SANITIZER must be address or thread, not '${SNAPVM_SANITIZER}'")
endif()

# GCC is the judge of warnings. NDEBUG makes the libraries' headers act as they do in a release.
add_compile_options(${flags} -w -DNDEBUG -gline-tables-only -fno-omit-frame-pointer)
add_link_options(${flags})
add_compile_definitions(SNAPVM_SANITIZED)

# A sanitizer's runtime cannot be linked statically, loaded into QEMU or run in a jail. So the
# programs of libexec/ are those of the default build.
set(SNAPVM_LIBEXEC_DIR ${PROJECT_BINARY_DIR}/unused)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/build/libexec ${PROJECT_BINARY_DIR}/libexec SYMBOLIC)

# So is the code that protoc generates, which would take as long to compile as all that is fuzzed.
set(built ${PROJECT_SOURCE_DIR}/build/proto)
file(MAKE_DIRECTORY ${built}/generated)
foreach(name proto rpc)
  add_library(snapvm_${name} STATIC IMPORTED GLOBAL)
  set_target_properties(snapvm_${name} PROPERTIES IMPORTED_LOCATION ${built}/libsnapvm_${name}.a)
endforeach()
target_include_directories(snapvm_proto INTERFACE ${built}/generated)
target_link_libraries(snapvm_proto INTERFACE protobuf::libprotobuf absl::status absl::cord)
target_link_libraries(snapvm_rpc INTERFACE snapvm_proto PkgConfig::grpc)
