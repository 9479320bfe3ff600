# What `cmake --install` installs, in the components `programs` and `sdk`. See docs/install.md.

install(SCRIPT while_installing.cmake ALL_COMPONENTS)

add_subdirectory(help)
add_subdirectory(sdk)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME programs)

# The daemon finds its helpers at ../libexec/snapvm, so the directories are not for choosing.
set(helpers
  snapvm-agent snapvm-bundle-reader snapvm-complete snapvm-disk-reader snapvm-image-builder
  snapvm-jailer
  snapvm-qemu-no-capstone4 snapvm-qemu-no-capstone5 snapvm-qemu-no-pmem snapvm-qemu-shim)
install(TARGETS ${helpers} DESTINATION libexec/snapvm)
install(TARGETS snapvmd DESTINATION bin)

# The name snapctl may be snapd's. This one never is.
install(PROGRAMS $<TARGET_FILE:snapctl> DESTINATION bin RENAME snapvmctl)
install(CODE "snapvm_strip(bin/snapvmctl [[${CMAKE_STRIP}]])\nsnapvm_link_snapctl()")

function(snapvm_install_template template destination)
  install(CODE "snapvm_fill([[${CMAKE_CURRENT_SOURCE_DIR}/${template}]] ${destination})")
endfunction()

snapvm_install_template(service/snapvmd.service.in lib/systemd/system/snapvmd.service)
snapvm_install_template(
  service/snapvm-gateway.service.in lib/systemd/system/snapvm-gateway.service)
install(CODE "snapvm_install_config([[${CMAKE_CURRENT_SOURCE_DIR}/service/snapvmd.toml]])")

snapvm_install_template(completion/zsh.in [[${zsh_directory}/_snapvm]])
foreach(program snapctl snapvmctl snapvmd)
  snapvm_install_template(completion/bash.in share/bash-completion/completions/${program})
  snapvm_install_template(completion/fish.in share/fish/vendor_completions.d/${program}.fish)
endforeach()

install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/help/man DESTINATION share)
install(FILES ../README.md ../LICENSE DESTINATION share/doc/snapvm)
install(DIRECTORY ../docs DESTINATION share/doc/snapvm)

add_custom_target(installable DEPENDS ${helpers} snapvmd snapctl snapvm_man_pages snapvm_sdk)
