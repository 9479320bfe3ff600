# The program that the preset "jupyter" installs becomes string constants of a generated header.
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} snapvm_interpreter/*.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS snapvm-interpreter ${modules})
file(READ snapvm-interpreter launcher)
set(files "")
foreach(module IN LISTS modules)
  get_filename_component(name ${module} NAME)
  file(READ ${module} text)
  string(APPEND files "{\"${name}\", R\"python(${text})python\"},")
endforeach()
# Beside the report's, which is on the include path.
configure_file(interpreter_files.h.in ../../report/generated/interpreter_files.h @ONLY)
