snapvm_sources(sources . access audit disk egress helper inspection ops policy proxy remote replay secrets upkeep)
list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
add_library(snapvm_server STATIC ${sources})
target_link_libraries(snapvm_server PUBLIC snapvm_audit snapvm_policy snapvm_snapshot snapvm_vmm)
target_link_libraries(snapvm_server PRIVATE Boost::headers PkgConfig::re2 PkgConfig::sodium)

# Only the handlers see gRPC.
snapvm_sources(handlers rpc)
add_executable(snapvmd main.cc ${handlers})
target_link_libraries(snapvmd PRIVATE snapvm_server snapvm_rpc)
snapvm_needs_helpers(snapvmd snapvm-agent snapvm-jailer snapvm-qemu-shim)

# The libraries and programs that only these parts need.
add_subdirectory(audit/reader)
add_subdirectory(disk)
add_subdirectory(egress)
add_subdirectory(helper/builder)
add_subdirectory(ops)
