# taper_viewer(<target>)
#
# Bundles viewer/ with esbuild, which needs no Node.js, and defines what
# src/tools/web/assets.h declares.
function(taper_viewer target)
  find_program(ESBUILD esbuild REQUIRED)
  # A build of dagre that includes its dependencies and their licenses, such as XStatic-Dagre's.
  find_file(DAGRE dagre.js PATHS /usr/lib/python3/dist-packages/xstatic/pkg/dagre/data REQUIRED)
  set(viewer ${PROJECT_SOURCE_DIR}/viewer)
  set(generated ${PROJECT_BINARY_DIR}/generated/viewer)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${viewer}/src/*.ts ${viewer}/style/*.css)
  add_custom_command(
    OUTPUT ${generated}/assets.cpp
    COMMAND ${ESBUILD} inspect=${viewer}/src/main.ts inspect=${viewer}/style/main.css
      compare=${viewer}/src/compare/main.ts compare=${viewer}/style/compare.css
      bench=${viewer}/src/bench/main.ts bench=${viewer}/style/bench.css
      --bundle --minify --target=es2022 --log-level=warning --outdir=${generated}
    COMMAND ${CMAKE_COMMAND} -DFOLDER=${generated} -DDAGRE=${DAGRE} -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    DEPENDS ${sources} ${viewer}/tsconfig.json ${DAGRE} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    VERBATIM)
  target_sources(${target} PRIVATE ${generated}/assets.cpp)
endfunction()

# The second command above.
if(CMAKE_SCRIPT_MODE_FILE)
  cmake_policy(VERSION 3.25)
  file(READ ${DAGRE} layout_library)
  set(names layout_library)
  foreach(page inspect compare bench)
    file(READ ${FOLDER}/${page}.js ${page}_script)
    file(READ ${FOLDER}/${page}.css ${page}_style)
    list(APPEND names ${page}_script ${page}_style)
  endforeach()
  file(WRITE ${FOLDER}/assets.cpp "#include \"tools/web/assets.h\"\n")
  foreach(name IN LISTS names)
    file(APPEND ${FOLDER}/assets.cpp
      "const char* const taper::web::assets::${name} = R\"asset(${${name}})asset\";\n")
  endforeach()
endif()
