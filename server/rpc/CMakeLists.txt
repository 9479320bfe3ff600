# gRPC serves health checks by itself, but reflection can describe them only if this is linked in.
find_path(GRPC_PROTO_DIR grpc/health/v1/health.proto PATHS /usr/share/grpc-proto REQUIRED)
set(health ${CMAKE_CURRENT_BINARY_DIR}/grpc/health/v1/health.pb)
add_custom_command(
  OUTPUT ${health}.cc ${health}.h
  COMMAND protobuf::protoc -I ${GRPC_PROTO_DIR} --cpp_out=${CMAKE_CURRENT_BINARY_DIR}
          grpc/health/v1/health.proto
  COMMENT "Generating code for health.proto")
add_library(snapvm_health OBJECT ${health}.cc)
target_include_directories(snapvm_health SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(snapvm_health PRIVATE protobuf::libprotobuf)

find_library(GRPC_REFLECTION_LIBRARY grpc++_reflection REQUIRED)
target_link_libraries(snapvm_server_rpc PRIVATE ${GRPC_REFLECTION_LIBRARY})
