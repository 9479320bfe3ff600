snapvm_sources(client_sources cpp)
add_library(snapvm_client STATIC ${client_sources})
target_include_directories(snapvm_client PUBLIC cpp/include)
target_link_libraries(snapvm_client
  PUBLIC snapvm_proto absl::status absl::statusor
  PRIVATE snapvm_audit snapvm_base snapvm_filetree snapvm_policy PkgConfig::crypto PkgConfig::grpc
          PkgConfig::re2)

snapvm_sources(gateway_sources gateway gateway/api gateway/e2b gateway/e2b/guest
               gateway/e2b/interpreter gateway/e2b/templates gateway/http gateway/preview)
add_library(snapvm_gateway STATIC ${gateway_sources})
target_link_libraries(snapvm_gateway
  PUBLIC snapvm_base snapvm_client
  PRIVATE snapvm_filetree snapvm_policy Boost::url PkgConfig::archive PkgConfig::crypto
          PkgConfig::ssl ZLIB::ZLIB)
add_subdirectory(gateway/api)

snapvm_sources(cli_sources cli cli/audit cli/image cli/mcp cli/policy cli/replay cli/report cli/run
               cli/worktree)
list(FILTER cli_sources EXCLUDE REGEX "/main\\.cc$")
add_library(snapvm_cli STATIC ${cli_sources})
target_link_libraries(snapvm_cli
  PUBLIC snapvm_audit snapvm_base snapvm_client snapvm_gateway snapvm_policy
  PRIVATE snapvm_filetree PkgConfig::archive PkgConfig::crypto PkgConfig::sodium)

add_subdirectory(cli/image/interpreter)
add_subdirectory(cli/report)
add_subdirectory(cli/run)

add_executable(snapctl cli/main.cc)
# snapctl starts once for each of an agent's steps, and loading gRPC, Protobuf and Abseil as some 50
# shared libraries takes most of that time. Their archives come first, so --as-needed drops those.
option(SNAPVM_STATIC_GRPC "Link gRPC, Protobuf and Abseil into snapctl statically" ON)
if(SNAPVM_STATIC_GRPC)
  set(archives ${grpc_LIBRARIES} protobuf)
  list(FILTER archives INCLUDE REGEX "^(absl_|address_sorting|cares|gpr|grpc|protobuf|re2|upb)")
  list(REMOVE_DUPLICATES archives)
  list(TRANSFORM archives REPLACE "(.+)" "-l:lib\\1.a")
  target_link_libraries(snapctl PRIVATE -Wl,--start-group
    $<TARGET_FILE:snapvm_cli> $<TARGET_FILE:snapvm_client> $<TARGET_FILE:snapvm_filetree>
    $<TARGET_FILE:snapvm_audit> $<TARGET_FILE:snapvm_node> $<TARGET_FILE:snapvm_object>
    $<TARGET_FILE:snapvm_gateway> $<TARGET_FILE:snapvm_policy>
    $<TARGET_FILE:snapvm_base> $<TARGET_FILE:snapvm_proto> ${archives} -Wl,--end-group)
endif()
target_link_libraries(snapctl PRIVATE snapvm_cli)
target_link_options(snapctl PRIVATE -Wl,--as-needed)

add_executable(try_in_forks cpp/examples/try_in_forks.cc)
target_link_libraries(try_in_forks PRIVATE snapvm_client)
set_target_properties(try_in_forks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)

# This code waits for the daemon far more than it computes, and compiles sooner at this level.
foreach(target snapvm_client snapvm_gateway snapvm_cli)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()
