# For find_package(snapvm). It defines the target snapvm::client.

if(TARGET snapvm::client)
  return()
endif()

include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(absl)
find_dependency(Protobuf)

# By name: pkg-config takes many seconds over gRPC, and gRPC's CMake package insists on its plugins.
set(_snapvm_libraries "")
foreach(_snapvm_name grpc++ grpc gpr ssl crypto re2 sodium zstd)
  find_library(snapvm_${_snapvm_name}_LIBRARY ${_snapvm_name})
  mark_as_advanced(snapvm_${_snapvm_name}_LIBRARY)
  if(NOT snapvm_${_snapvm_name}_LIBRARY)
    set(snapvm_FOUND FALSE)
    set(snapvm_NOT_FOUND_MESSAGE "snapvm needs lib${_snapvm_name}; install its development package")
    return()
  endif()
  list(APPEND _snapvm_libraries "${snapvm_${_snapvm_name}_LIBRARY}")
endforeach()

# From where this file really is: CMake may have found it under /lib, which is a link to /usr/lib.
get_filename_component(_snapvm_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(_snapvm_prefix "${_snapvm_prefix}/../../.." ABSOLUTE)

add_library(snapvm::client STATIC IMPORTED)
set_target_properties(snapvm::client PROPERTIES
  IMPORTED_LOCATION "${_snapvm_prefix}/lib/libsnapvm.a"
  IMPORTED_LINK_INTERFACE_LANGUAGES CXX
  INTERFACE_COMPILE_FEATURES cxx_std_20
  INTERFACE_INCLUDE_DIRECTORIES "${_snapvm_prefix}/include")
target_link_libraries(snapvm::client INTERFACE
  ${_snapvm_libraries} absl::flat_hash_map absl::flat_hash_set absl::status
  absl::statusor absl::synchronization
  protobuf::libprotobuf Threads::Threads)
