import { defineConfig } from "vite";

// `make web-demo` compiles digits.pte there. So small a model needs no threads, and so no headers.
export default defineConfig({ publicDir: "../../build-wasm/demo" });
