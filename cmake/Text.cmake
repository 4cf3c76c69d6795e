# taper::text_shim, the Rust libraries behind src/text. Every build folder shares one build of them.
find_program(CARGO cargo PATHS $ENV{HOME}/.cargo/bin)
if(NOT CARGO)
  message(FATAL_ERROR "TAPER_WITH_TEXT needs Rust's cargo. `make build` installs it.")
endif()

if(DEFINED ENV{CARGO_TARGET_DIR})
  set(cargo_folder $ENV{CARGO_TARGET_DIR})
else()
  set(cargo_folder ${PROJECT_SOURCE_DIR}/build-cargo)
endif()
set(shim_sources ${PROJECT_SOURCE_DIR}/src/text/shim)
set(shim_archive ${cargo_folder}/release/libtext_shim.a)

# Cargo itself knows what is out of date.
add_custom_target(taper_cargo
  COMMAND ${CARGO} build --release --locked --quiet --target-dir ${cargo_folder}
  WORKING_DIRECTORY ${shim_sources}
  BYPRODUCTS ${shim_archive}
  COMMENT "Building the libraries for text"
  VERBATIM)
add_library(taper::text_shim STATIC IMPORTED GLOBAL)
set_target_properties(taper::text_shim PROPERTIES IMPORTED_LOCATION ${shim_archive}
  INTERFACE_LINK_LIBRARIES "Threads::Threads;${CMAKE_DL_LIBS}")
add_dependencies(taper::text_shim taper_cargo)
install(FILES ${shim_archive} RENAME libtaper_text_shim.a TYPE LIB COMPONENT libraries)
