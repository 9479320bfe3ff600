# Fails if a file under DIRECTORY includes a layer of server/ that the pattern VISIBLE lacks.

file(GLOB_RECURSE files ${DIRECTORY}/*.h ${DIRECTORY}/*.cc)
foreach(file IN LISTS files)
  file(STRINGS ${file} includes REGEX "^#include \"server/")
  list(FILTER includes EXCLUDE REGEX "\"server/(${VISIBLE})/")
  if(includes)
    message(SEND_ERROR "${file} reaches outside the layers beneath its own: ${includes}")
  endif()
endforeach()
