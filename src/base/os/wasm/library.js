// Corrections to Emscripten's JavaScript, for whatever links the runtime.
addToLibrary({
  // Emscripten's own starts an `Atomics.waitAsync` that never ends. That keeps the memory alive for
  // good, and once its thread has ended, takes a wake-up meant for whatever lies at that address
  // next. Without it, threads tell each other of mail by `postMessage`.
  _emscripten_thread_mailbox_await: (thread) => {},
});
