# The programs that write and check tests/fixtures. See docs/compatibility.md.

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(errand errand.cc)
target_compile_options(errand PRIVATE -ffreestanding -fno-stack-protector -fno-exceptions)
target_link_options(errand PRIVATE -nostdlib -static -s)

set(open_qemu _ZN6snapvm3vmm8OpenQemuERKNS0_11QemuOptionsE)
add_executable(hollow_snapvmd hollow_snapvmd.cc $<TARGET_OBJECTS:snapvmd>)
add_dependencies(hollow_snapvmd snapvmd)
get_target_property(libraries snapvmd LINK_LIBRARIES)
target_link_libraries(hollow_snapvmd PRIVATE ${libraries} -Wl,--wrap=${open_qemu})
target_compile_definitions(hollow_snapvmd PRIVATE OPEN_QEMU="${open_qemu}")
# Like snapvmd, it finds its helpers at ../libexec/snapvm.
set_target_properties(hollow_snapvmd PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_custom_target(fixture_writers DEPENDS errand hollow_snapvmd snapctl)

# The program that uses a release's SDK. That it builds is the test.
function(snapvm_frozen_sdk release directory)
  add_executable(${release}-sdk ${directory}/sdk.cpp)
  target_compile_options(${release}-sdk PRIVATE -O0 -Wconversion)
  # Nothing calls its functions, and the linker would not look for what they call.
  target_link_libraries(${release}-sdk PRIVATE snapvm_client -Wl,--no-gc-sections)
endfunction()

# A release's agent, from its own sources alone.
function(snapvm_frozen_agent release directory)
  set(archive ${directory}/agent.tar.xz)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${archive})
  file(MD5 ${archive} digest)
  set(root ${CMAKE_CURRENT_BINARY_DIR}/sources/${digest})
  if(NOT EXISTS ${root}/unpacked)
    file(ARCHIVE_EXTRACT INPUT ${archive} DESTINATION ${root})
    file(GLOB_RECURSE protos ${root}/*.proto)
    execute_process(COMMAND ${Protobuf_PROTOC_EXECUTABLE} -I${root}/proto --cpp_out=${root} ${protos}
                    COMMAND_ERROR_IS_FATAL ANY)
    file(TOUCH ${root}/unpacked)
  endif()

  set(agent ${release}-agent)
  file(GLOB_RECURSE sources RELATIVE ${root} ${root}/*.cc)
  foreach(source IN LISTS sources)
    # One group for each directory, but for generated sources, whose private names clash.
    if(NOT source MATCHES "\\.pb\\.cc$")
      cmake_path(GET source PARENT_PATH group)
      string(MAKE_C_IDENTIFIER ${group} group)
      set_source_files_properties(${root}/${source} PROPERTIES UNITY_GROUP ${group})
    endif()
  endforeach()
  list(TRANSFORM sources PREPEND ${root}/)
  add_executable(${agent} ${sources})
  set_target_properties(${agent} PROPERTIES INCLUDE_DIRECTORIES ${root})
  target_compile_options(${agent} PRIVATE -O0 -w)
  cmake_path(GET ABSL_STATUS_ARCHIVE PARENT_PATH system)
  file(GLOB abseil ${system}/libabsl_*.a)
  target_link_libraries(${agent} PRIVATE -static -s
    -Wl,--start-group ${PROTOBUF_ARCHIVE} ${XXHASH_ARCHIVE} ${abseil} -Wl,--end-group)
endfunction()

file(GLOB programs CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/fixtures/*/sdk.cpp)
foreach(program IN LISTS programs)
  cmake_path(GET program PARENT_PATH directory)
  cmake_path(GET directory FILENAME release)
  snapvm_frozen_sdk(${release} ${directory})
  snapvm_frozen_agent(${release} ${directory})
endforeach()
