snapvm_sources(sources access api core daemon disk evidence helper images machine net proxy records replay session sharing upkeep)
add_library(snapvm_server STATIC ${sources})
target_link_libraries(snapvm_server PUBLIC snapvm_audit snapvm_policy snapvm_snapshot snapvm_vmm)
target_link_libraries(snapvm_server PRIVATE Boost::headers PkgConfig::re2 PkgConfig::sodium)

# Only the handlers see gRPC.
snapvm_sources(handlers rpc)
add_executable(snapvmd main.cc ${handlers})
target_link_libraries(snapvmd PRIVATE snapvm_server snapvm_rpc)
snapvm_needs_helpers(snapvmd snapvm-agent snapvm-jailer snapvm-qemu-shim)

# The libraries and programs that only these parts need.
add_subdirectory(evidence/reader)
add_subdirectory(disk)
add_subdirectory(net)
add_subdirectory(images/builder)
add_subdirectory(daemon)
