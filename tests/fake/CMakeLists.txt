# The fake VM, for tests only. fake_vmm.h is its contract.

snapvm_sources(sources .)
add_library(snapvm_fake_vm STATIC ${sources})
target_link_libraries(snapvm_fake_vm PUBLIC snapvm_base snapvm_proto PRIVATE snapvm_guest)

set(open_qemu _ZN6snapvm3vmm8OpenQemuERKNS0_11QemuOptionsE)
add_executable(fake_snapvmd daemon/fake_snapvmd.cc $<TARGET_OBJECTS:snapvmd>)
add_dependencies(fake_snapvmd snapvmd)
get_target_property(libraries snapvmd LINK_LIBRARIES)
target_link_libraries(fake_snapvmd PRIVATE snapvm_fake_vm ${libraries} -Wl,--wrap=${open_qemu})
target_compile_definitions(fake_snapvmd PRIVATE OPEN_QEMU="${open_qemu}")
# Like snapvmd, it finds its helpers at ../libexec/snapvm.
set_target_properties(fake_snapvmd PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
