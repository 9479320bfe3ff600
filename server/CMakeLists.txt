snapvm_sources(sources .)
list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
add_library(snapvm_server STATIC ${sources})
target_link_libraries(snapvm_server PUBLIC snapvm_snapshot snapvm_vmm)

# Only the handlers see gRPC.
snapvm_sources(handlers rpc)
add_executable(snapvmd main.cc ${handlers})
target_link_libraries(snapvmd PRIVATE snapvm_server snapvm_rpc)
add_dependencies(snapvmd snapvm-agent snapvm-jailer snapvm-qemu-shim)
