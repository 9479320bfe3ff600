# Any build knows how to compile these, for scripts/lint. Only that of the preset `address` links
# the fuzzer.

snapvm_sources(sources .)
add_library(snapvm_fuzz_targets OBJECT EXCLUDE_FROM_ALL ${sources})
target_include_directories(snapvm_fuzz_targets PUBLIC ${PROJECT_SOURCE_DIR}/clients/cpp/include)
set(libraries snapvm_audit snapvm_channel snapvm_filetree snapvm_free_pages snapvm_import
  snapvm_jail snapvm_policy)
target_link_libraries(snapvm_fuzz_targets PUBLIC ${libraries})

add_executable(canary EXCLUDE_FROM_ALL canary/main.cc)
set_target_properties(canary PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

if(NOT SNAPVM_SANITIZER STREQUAL "address")
  return()
endif()

# The parsers in large libraries are compiled again by themselves, in a fraction of the time.
file(GLOB parsers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
  ${PROJECT_SOURCE_DIR}/server/net/*.cc ${PROJECT_SOURCE_DIR}/server/disk/reader/*.cc)
list(FILTER parsers EXCLUDE REGEX "/(diff|gateway|index|main)\\.cc$")
list(APPEND parsers
  clients/cli/image/kernel.cc clients/cli/image/module_archive.cc clients/cli/image/tar.cc
  clients/cli/image/workspace.cc
  clients/cli/mcp/jsonrpc.cc clients/cli/replay/screen_filter.cc clients/cpp/patch.cc
  clients/gateway/envelope.cc clients/gateway/errors.cc clients/gateway/hosts.cc
  clients/gateway/json.cc clients/gateway/e2b/network.cc clients/gateway/http/connection.cc
  clients/gateway/http/exchange.cc clients/gateway/http/message.cc clients/gateway/http/parser.cc
  clients/gateway/http/socket.cc
  clients/gateway/e2b/guest/accounts.cc clients/gateway/e2b/guest/byte_range.cc
  clients/gateway/e2b/guest/gzip.cc clients/gateway/e2b/guest/multipart.cc
  clients/gateway/e2b/templates/build_log.cc clients/gateway/e2b/templates/plan.cc
  clients/gateway/e2b/interpreter/cell_output.cc clients/gateway/e2b/interpreter/program.cc
  server/access/scoped_secret.cc
  clients/gateway/api/schema.cc clients/gateway/preview/answer_reader.cc
  clients/gateway/preview/browser.cc clients/gateway/preview/cookies.cc
  clients/gateway/preview/fields.cc
  server/core/shares.cc server/images/builder/live_files.cc server/core/host_limits.cc
  server/daemon/config_file.cc server/daemon/flag.cc server/daemon/options.cc
  server/proxy/credentials.cc server/proxy/http.cc server/proxy/message_reader.cc
  server/proxy/request.cc server/proxy/scrubber.cc server/proxy/redactor.cc
  server/transcript/arguments.cc server/transcript/bodies.cc server/transcript/decompress.cc
  server/transcript/event_stream.cc server/transcript/items.cc server/transcript/json.cc
  server/transcript/part.cc server/transcript/utf8.cc
  storage/remote/pack.cc storage/remote/sealer.cc storage/run.cc
  vmm/nbd_server.cc vmm/qemu/qmp.cc
  tests/unit/import/archives.cc)
add_executable(fuzzer EXCLUDE_FROM_ALL)
foreach(parser IN LISTS parsers)
  cmake_path(GET parser PARENT_PATH directory)
  string(MAKE_C_IDENTIFIER ${directory} group)
  set_source_files_properties(${PROJECT_SOURCE_DIR}/${parser} PROPERTIES UNITY_GROUP ${group})
  target_sources(fuzzer PRIVATE ${PROJECT_SOURCE_DIR}/${parser})
endforeach()

pkg_check_modules(fuzzed REQUIRED IMPORTED_TARGET libcares libgit2 libsodium libssl libzstd zlib)
target_link_libraries(fuzzer PRIVATE
  snapvm_fuzz_targets snapvm_descriptor_set Boost::url
  PkgConfig::archive PkgConfig::crypto PkgConfig::ext2fs PkgConfig::fuzzed)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
set_target_properties(fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# Only this code tells libFuzzer what an input has reached, and only its speed counts.
list(REMOVE_ITEM libraries snapvm_jail)
foreach(target fuzzer snapvm_base snapvm_node snapvm_object ${libraries})
  target_compile_options(${target} PRIVATE -O1 -fsanitize=fuzzer-no-link)
endforeach()
