# Each is preloaded into QEMU under the name of a library that QEMU links and never calls, so that
# the real one is not loaded. Relocating those would cost every VM 2 MiB, and a tenth of its start.
function(snapvm_qemu_stub name source soname)
  add_library(snapvm-qemu-${name} MODULE ${source})
  target_compile_options(snapvm-qemu-${name} PRIVATE -fno-sanitize=all)
  target_link_options(snapvm-qemu-${name} PRIVATE
    -nostdlib -fno-sanitize=all -Wl,-soname,${soname} ${ARGN})
  set_target_properties(snapvm-qemu-${name} PROPERTIES
    PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${SNAPVM_LIBEXEC_DIR})
  add_dependencies(snapvm-qemu-shim snapvm-qemu-${name})
endfunction()

snapvm_qemu_stub(no-capstone4 capstone.cc libcapstone.so.4)
snapvm_qemu_stub(no-capstone5 capstone.cc libcapstone.so.5)
snapvm_qemu_stub(no-pmem pmem.cc libpmem.so.1
  -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/pmem.map)
