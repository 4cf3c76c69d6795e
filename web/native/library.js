// The functions that the WebAssembly imports from us, in the form of an Emscripten library.
addToLibrary({
  taper_web_constrain: (context, logits, count) => Module["constrain"](logits >>> 0, count),

  // The only workers are those that were started for the session, whose size is always given. So
  // other work, such as verifying checksums, must not count on any.
  emscripten_num_logical_cores: () => 1,
});
