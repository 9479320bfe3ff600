# The API's descriptors become a constant. Those in the generated messages would not do: the linker
# drops each file that no code names.
file(GLOB protos CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/proto/snapvm/v1/*.proto)
add_custom_command(
  OUTPUT descriptor_set.cc
  BYPRODUCTS descriptor_set.pb
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR}/proto --include_imports
          --descriptor_set_out=descriptor_set.pb ${protos}
  COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS ${protos} embed.cmake
  COMMENT "Generating the API's descriptor set")
add_library(snapvm_descriptor_set OBJECT ${CMAKE_CURRENT_BINARY_DIR}/descriptor_set.cc)
target_sources(snapvm_gateway PRIVATE $<TARGET_OBJECTS:snapvm_descriptor_set>)
