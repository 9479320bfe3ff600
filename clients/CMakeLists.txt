snapvm_sources(client_sources cpp)
add_library(snapvm_client STATIC ${client_sources})
target_include_directories(snapvm_client PUBLIC cpp/include)
target_link_libraries(snapvm_client
  PUBLIC snapvm_proto absl::status absl::statusor
  PRIVATE snapvm_base snapvm_filetree PkgConfig::grpc)

snapvm_sources(cli_sources cli cli/image)
list(FILTER cli_sources EXCLUDE REGEX "/main\\.cc$")
add_library(snapvm_cli STATIC ${cli_sources})
target_link_libraries(snapvm_cli PUBLIC snapvm_client snapvm_base PRIVATE PkgConfig::archive)

add_executable(snapctl cli/main.cc)
target_link_libraries(snapctl PRIVATE snapvm_cli)
# Every shared library that is loaded adds to every agent's every step.
target_link_options(snapctl PRIVATE -Wl,--as-needed)

add_executable(try_in_forks cpp/examples/try_in_forks.cc)
target_link_libraries(try_in_forks PRIVATE snapvm_client)
set_target_properties(try_in_forks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)

# This code waits for the daemon far more than it computes, and compiles sooner at this level.
foreach(target snapvm_client snapvm_cli)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()
