snapvm_sources(sources . files memory)
list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
add_library(snapvm_guest STATIC ${sources} random/embedded.cc random/openssl_config.cc)
target_link_libraries(snapvm_guest PUBLIC snapvm_base snapvm_channel snapvm_filetree snapvm_proto)
target_link_libraries(snapvm_guest PRIVATE snapvm_free_pages lzma)

# Loaded by whatever OpenSSL a guest has, so it links to nothing, and has no code that runs at load.
add_library(snapvm_random_provider MODULE random/provider.cc)
target_compile_options(snapvm_random_provider PRIVATE
  -O2 -ffreestanding -fno-exceptions -fno-stack-protector -fno-sanitize=all -Wno-cast-function-type)
target_link_options(snapvm_random_provider PRIVATE
  -nostdlib -fno-sanitize=all -s -Wl,--no-undefined,--hash-style=both)
set(provider ${CMAKE_CURRENT_BINARY_DIR}/libsnapvm_random_provider.so)
add_dependencies(snapvm_guest snapvm_random_provider)
set_source_files_properties(random/embedded.cc PROPERTIES
  COMPILE_DEFINITIONS SNAPVM_PROVIDER_PATH="${provider}" OBJECT_DEPENDS ${provider})

# The agent runs in images that have no libraries at all. Our targets would bring along the shared
# builds of what they use, so it is linked from the archives themselves.
find_library(PROTOBUF_ARCHIVE libprotobuf.a REQUIRED)
find_library(LZMA_ARCHIVE liblzma.a REQUIRED)
find_library(XXHASH_ARCHIVE libxxhash.a REQUIRED)
find_library(ABSL_STATUS_ARCHIVE libabsl_status.a REQUIRED)
cmake_path(GET ABSL_STATUS_ARCHIVE PARENT_PATH absl_directory)
file(GLOB archives ${absl_directory}/libabsl_*.a)
set(libraries snapvm_guest snapvm_channel snapvm_filetree snapvm_free_pages snapvm_proto snapvm_base)
list(TRANSFORM libraries REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE own_archives)

add_executable(snapvm-agent main.cc)
add_dependencies(snapvm-agent ${libraries})
target_link_libraries(snapvm-agent PRIVATE
  -Wl,--start-group ${own_archives} ${PROTOBUF_ARCHIVE} ${LZMA_ARCHIVE} ${XXHASH_ARCHIVE} ${archives}
  -Wl,--end-group)
target_link_options(snapvm-agent PRIVATE -static -s)
set_target_properties(snapvm-agent PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${SNAPVM_LIBEXEC_DIR})
