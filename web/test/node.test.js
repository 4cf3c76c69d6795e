// The whole API. Node 20 runs this on the plain module, and a newer Node on the relaxed one.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { gzipSync } from "node:zlib";
import { load, TaperError } from "taper-pte";
import { assertClose, expected, makeProject, MODELS, PACKAGE } from "./support.js";

const { scores, ...known } = expected();
const x = Float32Array.from(known.x);
const path = (name) => join(MODELS, name);
const open = (name, options) => load(path(`${name}.pte`), { threads: 1, ...options });

async function fails(action, kind, text) {
  await assert.rejects(
    async () => action(),
    (error) => {
      assert.ok(error instanceof TaperError, error);
      assert.match(error.message, text);
      assert.equal(error.kind, kind);
      return true;
    },
  );
}

const refuses = (action, text) => fails(action, "invalid_argument", text);

async function all(generation) {
  const tokens = [];
  for await (const token of generation) tokens.push(token);
  return tokens;
}

async function listen(t, answer) {
  const server = createServer(answer).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

test("each module is at most 2 MB", () => {
  for (const file of ["taper.wasm", "taper-relaxed.wasm"]) {
    const { size } = statSync(join(PACKAGE, file));
    assert.ok(size <= 2_000_000, `${file} has ${size} bytes`);
  }
});

test("agrees with PyTorch, on one thread and on three", async () => {
  for (const threads of [1, 3]) {
    const model = await open("model", { threads });
    assert.equal(model.threads, threads);
    const first = await model.run({ x });
    await model.run({ x: new Float32Array(x.length) });
    model.dispose();
    assert.deepEqual(first.scores.shape, [1, 10]);
    assertClose(first.scores, scores);
  }
});

test("runs in 16 bits, and quantized as the native command does", async () => {
  assertClose((await (await open("model", { precision: "fp16" })).run(x)).scores, scores, 2e-3);
  // Processors round activations to 8 bits in different groups.
  for (const name of ["int8", "int4"])
    assertClose((await (await open(name, { threads: 2 })).run(x)).scores, known[name], 0.03);
});

test("loads from every kind of source", async (t) => {
  const bytes = readFileSync(path("model.pte"));
  const url = await listen(t, (request, response) => {
    const body = request.url === "/gzip" ? gzipSync(bytes) : bytes;
    if (request.url === "/gzip") response.setHeader("Content-Encoding", "gzip");
    if (request.url !== "/chunked") response.setHeader("Content-Length", body.length);
    response.write(body);
    response.end();
  });
  const shifted = Buffer.concat([Buffer.of(0), bytes]).subarray(1);
  const local = [pathToFileURL(path("model.pte")), shifted, Uint8Array.from(bytes).buffer];
  const understated = new Response(new Blob([bytes.subarray(0, 9), bytes.subarray(9)]), {
    headers: { "Content-Length": 100 },
  });
  const unsized = [new URL("/gzip", url), `${url}/chunked`, understated];
  for (const source of [...local, new Blob([bytes]), url, await fetch(url), ...unsized]) {
    let progress;
    const model = await load(source, { threads: 1, onProgress: (...told) => (progress = told) });
    assertClose((await model.run({ x })).scores, scores);
    assert.deepEqual(progress, [bytes.length, unsized.includes(source) ? undefined : bytes.length]);
  }
  assertClose((await (await open("split", { weights: path("split.ptd") })).run(x)).scores, scores);
});

test("says what is wrong with a file", async (t) => {
  const url = await listen(t, (request, response) => {
    if (request.url === "/cut") {
      response.setHeader("Content-Length", 1000).write("x", () => response.destroy());
    } else {
      response.writeHead(request.url === "/page" ? 200 : 404).end("<!doctype html><p>Welcome");
    }
  });
  await fails(() => load(`${url}/a.pte`), "io", /a\.pte: the server answered 404 Not Found/);
  await fails(() => load(`${url}/page`), "invalid_file", /\/page.*a web page.*check the URL/s);
  await fails(() => load(`${url}/cut`), "io", /cannot read .*\/cut/);
  await fails(() => load(path("absent.pte")), "io", /absent\.pte.*no such file/);
  await fails(() => load(path("model.pt2")), "invalid_file", /model\.pt2.*taper compile/s);
  await fails(() => load(new Uint8Array()), "invalid_file", /empty/);
  await refuses(() => open("split"), /the option `weights`/);
  await fails(() => open("model", { wasmFolder: url }), "io", /\.wasm.* 404.*wasmFolder/s);
  await refuses(() => load(undefined), /but got undefined/);

  const damaged = readFileSync(path("model.pte"));
  damaged[damaged.length >> 1] ^= 1;
  await fails(() => load(damaged), "invalid_file", /verify: false/);
  assert.equal((await load(damaged, { verify: false })).methods[0].name, "forward");
});

test("refuses wrong options", async () => {
  await refuses(() => open("model", { thread: 2 }), /no option 'thread'.*threads/s);
  await refuses(() => open("model", { threads: 0 }), /threads is 0/);
  await refuses(() => open("model", { precision: "half" }), /'fp32' or 'fp16'/);
  await refuses(() => open("model", { seed: -1n }), /the seed is -1/);
});

test("stops loading when it is aborted", async (t) => {
  const url = await listen(t, (_, response) => response.write("never ends"));
  const controller = new AbortController();
  const onProgress = () => setTimeout(() => controller.abort("enough"));
  await assert.rejects(load(url, { signal: controller.signal, onProgress }), /^enough$/);
});

const MIXED = {
  ids: [2n ** 60n, -5],
  mask: [true, false],
  pixels: Uint8ClampedArray.of(0, 200),
  half: Float32Array.of(0.1, 3),
  brain: [0.1, 3],
  wave: Float32Array.of(1, 2, 3, 4),
};

test("converts to and from each dtype", async () => {
  const model = await open("dtypes");
  assert.deepEqual(
    { ...(await model.run(MIXED)) },
    {
      kept: BigInt64Array.of(3n * 2n ** 60n, 0n),
      negative: Uint8Array.of(0, 1),
      inverse: Uint8Array.of(255, 55),
      half: Float32Array.of(0.199951171875, 6),
      brain: Float32Array.of(0.2001953125, 6),
      wave: Float32Array.of(-2, 1, -4, 3),
    },
  );
  const others = { ids: Int32Array.of(1, -2), mask: Uint8Array.of(1, 1), scale: 3 };
  const halves = globalThis.Float16Array?.of(1, -2) ?? Uint16Array.of(0x3c00, 0xc000);
  const { kept, half } = await model.run({ ...MIXED, ...others, half: halves });
  assert.deepEqual([...kept, ...half], [3n, -6n, 2, -4]);
  const baked = { name: "scale", dtype: "int64", shape: [], dynamic: [], baked: 3n };
  assert.deepEqual(model.methods[0].inputs.at(-1), baked);
});

test("shifts bits", async () => {
  const [left, right] = await (await open("shifts")).run([[6, -6]]);
  assert.deepEqual([...left, ...right], [24, -24, 3, -3]);
});

test("refuses values that would change", async () => {
  const model = await open("dtypes");
  for (const [wrong, text] of [
    [{ ids: [1.5, 2] }, /'ids' has 1.5 at index 0, which is no int64/],
    [{ ids: [1, 2 ** 53] }, /at index 1/],
    [{ ids: [1, 2n ** 63n] }, /at index 1/],
    [{ ids: new Float32Array(2) }, /is a Float32Array, but int64 is expected/],
    [{ mask: Uint8Array.of(0, 255) }, /255 at index 1, which is no bool/],
    [{ pixels: [0, -1] }, /-1 at index 1, which is no uint8/],
    [{ half: new Uint8ClampedArray(2) }, /a Uint8ClampedArray, but float16.*scaled/s],
    [{ brain: [1, "2"] }, /a string at index 1/],
    [{ brain: new Map() }, /'brain' is a Map/],
    [{ scale: 4 }, /export fixed it at 3/],
    [{ mask: undefined }, /'mask' is missing.*ids: int64\[2\], mask: bool\[2\]/s],
    [{ masks: [1, 1] }, /there is no input 'masks'/],
  ]) {
    await refuses(() => model.run({ ...MIXED, ...wrong }), text);
  }
});

test("infers a shape only where there is one answer", async () => {
  const model = await open("shapes");
  const grid = { data: [1, 2, 3, 4, 5, 6], shape: [2, 3] };
  const inputs = { points: Float32Array.of(1, 2, 3, 4, 5, 6), grid, side: [0, 0] };
  const [sums, turned] = await model.run(inputs);
  assert.deepEqual([...sums, ...turned.shape, ...turned], [6, 15, 3, 2, 1, 4, 2, 5, 3, 6]);
  const { output1 } = await model.run([[[1, 2, 3], Float32Array.of(4, 5, 6)], turned, [0, 0]]);
  assert.deepEqual([...output1], grid.data);

  for (const [wrong, text] of [
    [{ grid: grid.data }, /float32\[\?, \?\], so its shape is ambiguous/],
    [{ points: [1, 2, 3, 4] }, /has 4 elements, but float32\[\?, 3\] has a multiple of 3/],
    [{ points: new Float32Array(27) }, /dimension 0 is 9/],
    [{ points: { ...grid, shape: [3, 2] } }, /dimension 1 is fixed/],
    [{ grid: { ...grid, shape: [4, 3] } }, /has 6 elements, but its shape \[4, 3\] has 12/],
    [{ grid: { ...grid, shape: [-2, -3] } }, /whole numbers/],
    [{ grid: [[1, 2], [3]] }, /differ in length/],
  ]) {
    await refuses(() => model.run({ ...inputs, ...wrong }), text);
  }
});

test("survives running out of memory", async () => {
  const model = await open("shapes", { memoryLimit: 2 ** 26 });
  const run = (length) =>
    model.run([
      Array(6).fill(0),
      [
        [1, 2],
        [3, 4],
      ],
      new Float32Array(length),
    ]);
  await fails(() => run(100), "out_of_memory", /at most 64 MiB/);
  await fails(() => run(1100), "out_of_memory", /at most 64 MiB/); // More than 32 bits can count.
  assert.deepEqual([...(await run(2)).output2], [2]);
  await fails(() => load(new Uint8Array(2 ** 24), { memoryLimit: 2 ** 24 }), "out_of_memory", /16/);
});

test("keeps a state, which methods share and models do not", async () => {
  const [model, other] = await Promise.all([open("state"), open("state")]);
  const peek = async (whose) => [...(await whose.call("peek")).twice];
  await model.run({ x: [1, 2] });
  const snapshot = structuredClone(model.snapshot());
  await model.run({ x: [1, 2] });
  assert.deepEqual(
    [await peek(model), await peek(other)],
    [
      [4, 8],
      [0, 0],
    ],
  );
  other.restore(snapshot);
  model.reset();
  assert.deepEqual(
    [await peek(model), await peek(other)],
    [
      [0, 0],
      [2, 4],
    ],
  );

  await refuses(() => model.restore({}), /the snapshot lacks 'total'/);
  await refuses(() => model.restore({ total: { ...snapshot.total, shape: [9] } }), /2 elements/);
  await refuses(() => model.call("poke"), /no method 'poke'.*forward, .*peek/s);
});

test("draws random numbers from its seed", async () => {
  const draw = async (options) => (await (await open("state", options)).call("noise")).noise;
  assert.deepEqual(await draw({ seed: 7 }), await draw({ seed: 7n }));
  assert.notDeepEqual(await draw({ seed: 7 }), await draw({ seed: 2n ** 64n - 1n }));
  assert.notDeepEqual(await draw(), await draw());
});

test("generates tokens until each kind of end", async () => {
  const model = await open("chat", { threads: 2 });
  const info = { contextLength: 16, sampleRate: 0, endTokens: [9], hasEncoder: false };
  assert.deepEqual(model.generatorInfo(), info);
  for (const [prompt, options, tokens, reason] of [
    [[5, 6], {}, [7, 8, 9], "end"],
    [Uint32Array.of(1), { endTokens: [3] }, [2, 3], "end"],
    [[1n], { maxTokens: 2 }, [2, 3], "max_tokens"],
    [[1], { maxTokens: 0 }, [], "max_tokens"],
    [Array(14).fill(8), { endTokens: [] }, [9, 10, 11], "context_full"],
  ]) {
    const answer = model.generate(prompt, options);
    assert.deepEqual(
      [await all(answer), answer.tokens, answer.finishReason],
      [tokens, tokens, reason],
    );
  }
  assert.deepEqual(await Promise.all([all(model.generate([6])), all(model.generate([7]))]), [
    [7, 8, 9],
    [8, 9],
  ]);
  assert.deepEqual(await all((await open("speech")).generate(Float32Array.of(2, 4))), [7, 8, 9]);

  await refuses(() => all(model.generate("one two")), /got a string.*tokenizer/s);
  await refuses(() => all(model.generate([1], { max_tokens: 1 })), /no option 'max_tokens'/);
  await refuses(() => all(model.generate([1], { topP: 2 })), /top-p/);
  await refuses(() => all(model.generate(Array(17).fill(1))), /context holds only 16/);
  await fails(async () => all((await open("model")).generate([1])), "unsupported", /tokens/);
  assert.ok("model" in JSON.parse(new TextDecoder().decode(model.file("tokenizer.json"))));
  assert.equal(model.file("absent"), undefined);
});

test("samples, constrains and aborts", async () => {
  const model = await open("chat");
  const sample = (options) =>
    all(model.generate([0], { temperature: 50, endTokens: [], maxTokens: 8, seed: 1, ...options }));
  assert.deepEqual(await sample(), await sample());
  assert.notDeepEqual(await sample(), await sample({ seed: 2 }));
  for (const rule of [{ topK: 1 }, { topP: 0 }, { topP: 1e-60 }, { minP: 1 }])
    assert.deepEqual(await sample(rule), [1, 2, 3, 4, 5, 6, 7, 8]);
  const constrain = (logits) => logits.fill(-Infinity, 0, 11);
  assert.deepEqual(await sample({ constrain }), Array(8).fill(11));
  await assert.rejects(sample({ constrain: () => assert.fail("mine") }), /mine/);

  const controller = new AbortController();
  const answer = model.generate([0], { signal: controller.signal });
  await answer.next();
  setImmediate(() => controller.abort());
  await assert.rejects(answer.next(), { name: "AbortError" });
  assert.deepEqual([answer.tokens, answer.finishReason], [[1], "cancelled"]);
  assert.deepEqual(await all(model.generate([7])), [8, 9]);
});

test("answers the prompt as it was, and knows the end with the last token", async () => {
  const model = await open("chat");
  const [prompt, options] = [BigInt64Array.of(1n), { maxTokens: 2 }];
  const answer = model.generate(prompt, options);
  [prompt[0], options.maxTokens] = [5n, 9];
  for await (const token of answer) if (token === 3) break;
  assert.deepEqual([answer.tokens, answer.finishReason], [[2, 3], "max_tokens"]);
});

test("refuses rules that it would ignore", async () => {
  const model = await open("chat");
  const answer = (options) => () => all(model.generate([0], options));
  await refuses(answer({ endTokens: 0 }), /endTokens must be an array/);
  await refuses(answer({ repeatPenalty: 1e-60 }), /above 0/);
  await refuses(answer({ constrain: async () => {} }), /cannot be async/);
});

test("refuses use after dispose", async () => {
  const model = await open("chat", { threads: 2 });
  const answer = model.generate([0]);
  await answer.next();
  model[Symbol.dispose]();
  model.dispose();
  for (const use of [() => model.run([[1], [0]]), () => model.reset(), () => answer.next()])
    await refuses(use, /disposed/);
});

test("frees what is disposed or dropped, and lets Node exit", (t) => {
  const script = join(makeProject(t), "main.mjs");
  writeFileSync(
    script,
    `import { setTimeout } from "node:timers/promises";
    import { load } from "taper-pte";
    const memories = [];
    WebAssembly.Memory = class extends WebAssembly.Memory {
      constructor(limits) { super(limits); memories.push(new WeakRef(this)); }
    };
    let workers = 0;
    process.on("worker", (worker) => { ++workers; worker.on("exit", () => --workers); });
    const open = () => load(new URL("chat.pte", import.meta.url), { threads: 2 });
    const [kept, disposed] = [await open(), await open()];
    disposed.dispose();
    await open().then((dropped) => dropped.generate([0], { constrain() { dropped; } }).next());
    await load(new Uint8Array(9), { threads: 2 }).catch(() => {});
    const left = () => [workers, memories.filter((memory) => memory.deref()).length].join();
    for (let k = 0; k < 500 && left() !== "1,1"; ++k) { await setTimeout(20); gc(); }
    console.log(left(), kept.threads, disposed.threads);`,
  );
  const printed = execFileSync(process.execPath, ["--expose-gc", script], { timeout: 60_000 });
  assert.equal(String(printed), "1,1 2 2\n");
});
