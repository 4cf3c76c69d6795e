find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(_native NB_SUPPRESS_WARNINGS ${sources})
target_compile_options(nanobind-static PRIVATE -Wno-shadow)
target_link_libraries(_native PRIVATE taper_cli)
# Another copy of taper in the process must not be mixed up with this one.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)

install(TARGETS _native DESTINATION taper COMPONENT python)
install(TARGETS taper DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
taper_install_completions(${SKBUILD_DATA_DIR}/share python)
