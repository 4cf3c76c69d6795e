// Lays out the package from src/ and the compiled WebAssembly: build.ts MODULES_FOLDER OUT_FOLDER
import { execFileSync } from "node:child_process";
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build, type BuildOptions, type Plugin } from "esbuild";

const WEB = join(import.meta.dirname, "..");
const [modules = "", out = ""] = process.argv.slice(2);

const read = (...path: string[]): string => readFileSync(join(...path), "utf8");

/** One script must serve both modules, since a page has the script before it knows which it can run. */
function sharedGlue(): string {
  const glue = read(modules, "taper-plain.js");
  if (read(modules, "taper-relaxed.js").replaceAll("taper-relaxed", "taper-plain") !== glue)
    throw new Error("the two modules' imports or exports differ");
  return glue;
}

/** Gives Emscripten's script both as code and as text, from which threads start. */
function gluePlugin(contents: string): Plugin {
  return {
    name: "emscripten",
    setup(bundler) {
      bundler.onResolve({ filter: /^emscripten:/ }, ({ path }) => ({ path, namespace: "glue" }));
      bundler.onLoad({ filter: /./, namespace: "glue" }, ({ path }) => ({
        contents,
        loader: path === "emscripten:source" ? "text" : "js",
      }));
    },
  };
}

const BUNDLES: Record<string, BuildOptions> = {
  "index.js": { format: "esm" },
  "node.js": { format: "esm", platform: "node" },
  // For a script tag, which has no `import.meta`.
  "taper.js": {
    format: "iife",
    globalName: "taper",
    minify: true,
    define: { "import.meta.url": "scriptUrl" },
    banner: { js: "var taper=((scriptUrl)=>{" },
    footer: { js: "return taper})(globalThis.document?.currentScript?.src??location.href);" },
  },
};

rmSync(out, { recursive: true, force: true });
cpSync(join(WEB, "package"), out, { recursive: true });
cpSync(join(WEB, "../LICENSE"), join(out, "LICENSE"));
cpSync(join(modules, "taper-plain.wasm"), join(out, "taper.wasm"));
cpSync(join(modules, "taper-relaxed.wasm"), join(out, "taper-relaxed.wasm"));

const version = /project\(taper VERSION ([\d.]+)/.exec(read(WEB, "../CMakeLists.txt"))?.[1];
const manifest = { ...(JSON.parse(read(out, "package.json")) as object), version };
writeFileSync(join(out, "package.json"), JSON.stringify(manifest, null, 2));

for (const [file, options] of Object.entries(BUNDLES)) {
  await build({
    entryPoints: [join(WEB, "src/index.ts")],
    outfile: join(out, file),
    bundle: true,
    target: "es2022",
    plugins: [gluePlugin(sharedGlue())],
    ...options,
  });
}

const tsc = join(WEB, "node_modules/.bin/tsc");
const flags = ["--project", join(WEB, "tsconfig.types.json"), "--outDir", join(out, "types")];
execFileSync(process.execPath, [tsc, ...flags], { stdio: "inherit" });
