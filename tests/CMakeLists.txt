find_package(GTest REQUIRED)
include(GoogleTest)

# One test program for each directory of unit/, linked with the code that it tests.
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
snapvm_unit_tests(fake snapvm_fake_vm snapvm_vmm)
snapvm_unit_tests(jail snapvm_jail)
snapvm_unit_tests(server snapvm_server_daemon)
snapvm_unit_tests(session snapvm_server_daemon snapvm_fake_vm)
snapvm_unit_tests(access snapvm_server_daemon)
snapvm_unit_tests(net snapvm_server_net)
snapvm_unit_tests(transcript snapvm_server_transcript PkgConfig::zstd ZLIB::ZLIB)
snapvm_unit_tests(proxy snapvm_server_proxy)
snapvm_unit_tests(disk snapvm_server_images)
snapvm_needs_helpers(disk_test snapvm-disk-reader snapvm-image-builder snapvm-jailer)
snapvm_unit_tests(replay snapvm_server_replay snapvm_cli)
snapvm_unit_tests(policy snapvm_policy)
snapvm_unit_tests(audit snapvm_server_daemon)
snapvm_needs_helpers(audit_test snapvm-bundle-reader snapvm-jailer)
snapvm_unit_tests(sharing snapvm_server_sharing)
snapvm_unit_tests(upkeep snapvm_server_daemon ${ROCKSDB_LIBRARY})
snapvm_unit_tests(clients snapvm_cli)
snapvm_unit_tests(gateway snapvm_gateway ZLIB::ZLIB)
snapvm_unit_tests(worktree snapvm_cli snapvm_filetree)

# What jail_test puts in its jails.
add_executable(jail_probe probe/jail_probe.cc)
set_target_properties(jail_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(jail_test jail_probe)
snapvm_needs_helpers(jail_test snapvm-jailer)
if(SNAPVM_SANITIZER)
  target_compile_options(jail_probe PRIVATE -fno-sanitize=all)
  target_link_options(jail_probe PRIVATE -fno-sanitize=all)
endif()

# Looks for secrets in a store, for e2e/test_secrets.py.
add_executable(store_search probe/store_search.cc)
target_link_libraries(store_search PRIVATE snapvm_storage ${ROCKSDB_LIBRARY} PkgConfig::zstd)
set_target_properties(store_search PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# Looks inside real guests. e2e/test_fidelity.py prepares a store for it and runs it.
snapvm_sources(sources guest)
add_executable(guest_test ${sources})
target_link_libraries(guest_test PRIVATE snapvm_server_daemon GTest::gtest_main)
set_target_properties(guest_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# The SDK's handles on a real daemon. e2e/test_install.py runs it.
add_executable(sdk_test sdk/scoped_session_test.cc)
target_link_libraries(sdk_test PRIVATE snapvm_client GTest::gtest_main)
target_compile_options(sdk_test PRIVATE -O0)
set_target_properties(sdk_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# The hostile agent of e2e/test_hostile_agent.py. It runs in a guest, so it is linked as the agent is.
snapvm_sources(sources impostor)
add_executable(impostor ${sources})
add_dependencies(impostor snapvm-agent)
get_target_property(archives snapvm-agent LINK_LIBRARIES)
get_target_property(generated snapvm_proto INTERFACE_INCLUDE_DIRECTORIES)
target_link_libraries(impostor PRIVATE ${archives})
target_include_directories(impostor SYSTEM PRIVATE ${generated})
target_link_options(impostor PRIVATE -static -s)
set_target_properties(impostor PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# What scripts/test-kvm puts in its guests, which have no libraries.
add_executable(kvm_probe kvm/probe.cc)
target_link_options(kvm_probe PRIVATE -static -s)
set_target_properties(kvm_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# What e2e/churn.py puts in its guests.
add_executable(churn_probe probe/churn_probe.cc)
target_link_options(churn_probe PRIVATE -static -s)
set_target_properties(churn_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_subdirectory(fake)
add_subdirectory(e2e)
add_subdirectory(fuzz)
