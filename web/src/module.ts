// Chooses the WebAssembly for this engine, and compiles it once.
import { platform } from "#platform";
import { messageOf, TaperError } from "./errors.js";

/** A module whose one function is `f32x4.relaxed_madd`. */
// prettier-ignore
const RELAXED_SIMD_PROBE = Uint8Array.of(
  0, 97, 115, 109, 1, 0, 0, 0,
  1, 6, 1, 96, 1, 123, 1, 123,
  3, 2, 1, 0,
  10, 13, 1, 11, 0, 32, 0, 32, 0, 32, 0, 253, 133, 2, 11,
);

const modules = new Map<string, Promise<WebAssembly.Module>>();

function locate(folder?: string | URL): string {
  const isRelaxed = WebAssembly.validate(RELAXED_SIMD_PROBE);
  if (folder !== undefined)
    return `${String(folder).replace(/\/$/, "")}/${isRelaxed ? "taper-relaxed" : "taper"}.wasm`;
  // Bundlers look for exactly this form.
  return isRelaxed
    ? new URL("./taper-relaxed.wasm", import.meta.url).href
    : new URL("./taper.wasm", import.meta.url).href;
}

function explain(cause: unknown, location: string): TaperError {
  const remedy = location.includes("/.vite/")
    ? 'before version 8, Vite needs optimizeDeps: { exclude: ["taper-pte"] }'
    : "serve the package's .wasm files yourself, and name their folder in `wasmFolder`";
  if (cause instanceof TaperError)
    return new TaperError(cause.kind, cause.message, { help: remedy });
  const help =
    `if that URL gives some other file, ${remedy}; otherwise this engine lacks WebAssembly's ` +
    "SIMD or exceptions, or a Content-Security-Policy lacks 'wasm-unsafe-eval'";
  const message = `cannot compile ${location}: ${messageOf(cause)}`;
  return new TaperError("unsupported", message, { help, cause });
}

export async function compiledModule(folder?: string | URL): Promise<WebAssembly.Module> {
  const location = locate(folder);
  const module = modules.get(location) ?? platform.compile(location);
  modules.set(location, module);
  try {
    return await module;
  } catch (cause) {
    modules.delete(location);
    throw explain(cause, location);
  }
}
