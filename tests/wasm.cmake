# The tests in Node, with each build of the kernels. Node takes long to compile a module and to start
# its workers, so many tests share a process.
foreach(variant plain relaxed)
  add_executable(tests-${variant})
  target_link_libraries(tests-${variant} PRIVATE taper_kernels_${variant} taper_all_operators
    taper_test_cases)
  # At -O1 Emscripten does not run Binaryen, which would take minutes. The main thread stays free to
  # start workers.
  target_link_options(tests-${variant} PRIVATE -O1 -sNODERAWFS -sPROXY_TO_PTHREAD -sEXIT_RUNTIME
    -sINITIAL_MEMORY=2GB -sABORTING_MALLOC=0 -sSTACK_SIZE=1MB --profiling-funcs)
endforeach()

# Only the kernels differ, so one build runs just their tests.
add_test(NAME plain COMMAND tests-plain --gtest_brief=1
  --gtest_filter=Cpu*:Convolution*:Decoder*:Dynamic*:Fused*:Half*:Int16*:LinearAlgebra*)
add_test(NAME relaxed COMMAND tests-relaxed --gtest_brief=1)
set_tests_properties(plain relaxed PROPERTIES TIMEOUT 1200)
