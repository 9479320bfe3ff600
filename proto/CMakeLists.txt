# snapvm_proto has the messages; snapvm_rpc adds gRPC's stubs, for the two ends of the API alone.

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
file(GLOB_RECURSE protos CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.proto)

foreach(proto IN LISTS protos)
  string(REGEX REPLACE "\\.proto$" "" stem ${generated}/${proto})
  set(outputs ${stem}.pb.cc ${stem}.pb.h)
  set(grpc_flags)
  list(APPEND message_sources ${stem}.pb.cc)
  file(STRINGS ${proto} services REGEX "^service ")
  if(services)
    list(APPEND outputs ${stem}.grpc.pb.cc ${stem}.grpc.pb.h)
    list(APPEND rpc_sources ${stem}.grpc.pb.cc)
    set(grpc_flags --grpc_out=${generated} --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN})
  endif()
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${generated} ${grpc_flags}
            ${CMAKE_CURRENT_SOURCE_DIR}/${proto}
    DEPENDS ${proto}
    COMMENT "Generating code for ${proto}")
endforeach()

add_library(snapvm_proto STATIC errors.cc ${message_sources})
target_include_directories(snapvm_proto SYSTEM PUBLIC ${generated})
target_link_libraries(snapvm_proto PUBLIC protobuf::libprotobuf absl::status absl::cord)

set_source_files_properties(${rpc_sources} PROPERTIES UNITY_GROUP stubs)
add_library(snapvm_rpc STATIC ${rpc_sources})
target_link_libraries(snapvm_rpc PUBLIC snapvm_proto PkgConfig::grpc)
# The stubs only forward calls, and take twice as long to compile when optimised.
target_compile_options(snapvm_rpc PRIVATE -O0)
