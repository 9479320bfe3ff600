find_package(GTest REQUIRED)
include(GoogleTest)

# One test program for each folder of unit/, linked with the code that it tests.
function(snapvm_unit_tests name)
  snapvm_sources(sources unit/${name})
  if(NOT sources)
    return()
  endif()
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  target_compile_options(${name}_test PRIVATE -O0)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST PROPERTIES LABELS unit TIMEOUT 120)
endfunction()

snapvm_unit_tests(base snapvm_base)
snapvm_unit_tests(filetree snapvm_filetree)
snapvm_unit_tests(storage snapvm_storage ${ROCKSDB_LIBRARY})
snapvm_unit_tests(snapshot snapvm_snapshot)
snapvm_unit_tests(import snapvm_import PkgConfig::archive PkgConfig::crypto PkgConfig::ext2fs)
snapvm_unit_tests(channel snapvm_channel snapvm_proto)
snapvm_unit_tests(vmm snapvm_vmm)
snapvm_unit_tests(jail snapvm_jail)
snapvm_unit_tests(server snapvm_server)
snapvm_unit_tests(clients snapvm_cli)

# What jail_test puts in its jails.
add_executable(jail_probe probe/jail_probe.cc)
set_target_properties(jail_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(jail_test jail_probe snapvm-jailer)

# Looks inside real guests. e2e/test_fidelity.py prepares a store for it and runs it.
snapvm_sources(sources guest)
add_executable(guest_test ${sources})
target_link_libraries(guest_test PRIVATE snapvm_server GTest::gtest_main)
set_target_properties(guest_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_subdirectory(e2e)
