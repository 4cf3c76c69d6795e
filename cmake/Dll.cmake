# What differs on Windows. No compiler there can use the C++ classes of another's DLL, so the DLL
# exports the C API alone, and is all that is installed.

# Writes a module-definition file, in which a DLL exports these functions.
function(taper_write_exports file dll)
  list(JOIN ARGN "\n" names)
  file(CONFIGURE OUTPUT ${file} CONTENT "LIBRARY ${dll}\nEXPORTS\n${names}\n" @ONLY)
endfunction()

# MinGW's math functions run on the x87, which is slow, and loses digits of a large angle. These come
# from Windows 10's Universal CRT instead. The rest must stay with msvcrt, as libstdc++ was built so.
block()
  set(functions acos acosh asin asinh atan atan2 atanh ceil cos cosh erf erfc exp exp2 expm1 floor
    fmod log log1p log2 lrint nearbyint pow round sin sinh sqrt tan tanh tgamma trunc)
  list(TRANSFORM functions APPEND f OUTPUT_VARIABLE for_floats)
  set(math ${PROJECT_BINARY_DIR}/ucrt_math)
  taper_write_exports(${math}.def api-ms-win-crt-math-l1-1-0.dll ldexp ${functions} ${for_floats})
  execute_process(COMMAND ${CMAKE_DLLTOOL} -m i386:x86-64 -d ${math}.def -l ${math}.lib
    COMMAND_ERROR_IS_FATAL ANY)
  link_libraries(${math}.lib synchronization)
endblock()
# Nothing reads the `errno` of a square root, and it would be another C library's.
add_compile_options(-fno-math-errno)
# Clang warns of what libstdc++ 12 does in its own `stable_sort`.
add_compile_options(-Wno-deprecated-declarations)
# As much as an MSVC program has, so that the tests would show if that is too little.
add_link_options(LINKER:--stack,1048576)

# Makes the shared library of `taper_library` such a DLL, with an import library for any linker.
function(taper_make_dll target file_name)
  set(header ${PROJECT_SOURCE_DIR}/include/taper/c_api.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(READ ${header} text)
  string(REGEX MATCHALL "\nTAPER_API [^(]+" functions "${text}")
  list(TRANSFORM functions REPLACE ".*[ *\n]" "")
  taper_write_exports(${PROJECT_BINARY_DIR}/${file_name}.def ${file_name}.dll ${functions})
  target_sources(${target} PRIVATE ${PROJECT_BINARY_DIR}/${file_name}.def)
  set_target_properties(${target} PROPERTIES PREFIX "" IMPORT_PREFIX "" IMPORT_SUFFIX .lib
    INTERFACE_COMPILE_FEATURES "")
  target_link_options(${target} PRIVATE $<$<CONFIG:Release>:-s>)
endfunction()
