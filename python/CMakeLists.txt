if(SKBUILD_SOABI MATCHES "[0-9]t-")
  message(FATAL_ERROR "taper needs a Python with the GIL, and this one is free-threaded")
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
taper_units(units native ${sources})
# The domain keeps nanobind's settings apart from those of other modules.
nanobind_add_module(_native STABLE_ABI NB_DOMAIN taper NB_SUPPRESS_WARNINGS ${units})
get_target_property(nanobind _native LINK_LIBRARIES)
set_property(TARGET ${nanobind} PROPERTY SOURCES ${NB_DIR}/src/nb_combined.cpp)
target_compile_options(${nanobind} PRIVATE -Wno-shadow)
target_include_directories(_native PRIVATE .)
target_link_libraries(_native PRIVATE taper_cli PkgConfig::xxhash)
# Another copy of taper in the process must not be mixed up with this one.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)

install(TARGETS _native DESTINATION taper COMPONENT python)
install(TARGETS taper DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
taper_install_completions(${SKBUILD_DATA_DIR}/share python)
