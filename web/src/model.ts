/* eslint-disable @typescript-eslint/require-await -- A failed call rejects, and does not throw. */
import type { TypedArray } from "./dtypes.js";
import { invalidArgument } from "./errors.js";
import { Frame } from "./frame.js";
import {
  type GenerateOptions,
  type Generation,
  type GeneratorInfo,
  Generators,
  type Tokens,
} from "./generation.js";
import { type Inputs, storeInputs } from "./inputs.js";
import type { Instance } from "./instance.js";
import type { MethodInfo } from "./methods.js";
import { toSeed } from "./options.js";
import { restoreSnapshot, type Snapshot, takeSnapshot } from "./state.js";
import { describe, type Output, read, TENSOR_WORDS, tensorAt } from "./tensors.js";

type Named = Record<string, TypedArray>;

/** A method's outputs by name. Iterating gives them in order. */
export type Outputs<Types extends Named = Named> = {
  [Name in keyof Types]: Output<Types[Name]>;
} & Iterable<Output<Types[keyof Types]>>;

/** What `load` hands to a model. */
export interface Parts {
  instance: Instance;
  program: number;
  session: number;
  methods: MethodInfo[];
  threads: number;
}

/** A program with its state, in a memory of its own. It computes on the calling thread and its workers. */
export class Model {
  readonly methods: readonly MethodInfo[];
  /** How many compute, with the caller's. */
  readonly threads: number;
  readonly #instance: Instance;
  readonly #program: number;
  readonly #session: number;
  readonly #generators: Generators;

  /** @internal */
  constructor({ instance, program, session, methods, threads }: Parts) {
    this.methods = methods;
    this.threads = threads;
    this.#instance = instance;
    this.#program = program;
    this.#session = session;
    this.#generators = new Generators(instance, session);
  }

  /** Calls "forward", or else the program's only method. */
  run<Types extends Named = Named>(inputs: Inputs = {}): Promise<Outputs<Types>> {
    const [first, second] = this.methods;
    return this.call(first && !second ? first.name : "forward", inputs);
  }

  /** Calls a method. All share one state, which a call that fails leaves as it was. */
  async call<Types extends Named = Named>(
    name: string,
    inputs: Inputs = {},
  ): Promise<Outputs<Types>> {
    const method = this.methods.find((candidate) => candidate.name === name);
    if (!method) {
      const names = this.methods.map((other) => other.name).join(", ");
      throw invalidArgument(`there is no method '${name}'`, `the program has: ${names}`);
    }
    return Frame.during(this.#instance, (frame) => {
      const tensors = storeInputs(frame, method, inputs).map((input) => describe(frame, input));
      const call = [this.#session, frame.text(name), frame.words(tensors.flat()), tensors.length];
      const [results = 0] = frame.results(2, "taper_session_run", ...call);
      const outputs = method.outputs.map((output, k) => {
        const tensor = tensorAt(frame.instance, results + 4 * TENSOR_WORDS * k);
        return [output.name, read(frame, tensor)] as const;
      });
      return Object.defineProperty(Object.fromEntries(outputs), Symbol.iterator, {
        value: () => outputs.map(([, output]) => output).values(),
      }) as Outputs<Types>;
    });
  }

  /**
   * Continues a prompt of tokens, or transcribes a Float32Array of audio. The cache lasts from one
   * answer to the next, and is no part of the model's own state.
   */
  generate(prompt: Tokens, options: GenerateOptions = {}): Generation {
    return this.#generators.generate(prompt, options);
  }

  /** What `generate` works with. */
  generatorInfo(): GeneratorInfo {
    return this.#generators.describe();
  }

  /** A copy of a file that was stored in the program, such as "tokenizer.json". */
  file(name: string): Uint8Array | undefined {
    return Frame.during(this.#instance, (frame) => {
      const call = ["taper_program_file", this.#program, frame.text(name)] as const;
      const [address = 0, size = 0] = frame.structure(2, ...call);
      return address === 0 ? undefined : frame.instance.bytes(address, size).slice();
    });
  }

  /** Gives the state its initial values again. */
  reset(): void {
    this.#instance.check("taper_session_reset", this.#session);
  }

  /** A copy of the state. */
  snapshot(): Snapshot {
    return Frame.during(this.#instance, (frame) => takeSnapshot(frame, this.#session));
  }

  /** Takes a snapshot of any model of this program. If that throws, nothing has changed. */
  restore(snapshot: Snapshot): void {
    Frame.during(this.#instance, (frame) => restoreSnapshot(frame, this.#session, snapshot));
  }

  /** Makes the model's random numbers from here on follow from the seed. */
  seed(seed: number | bigint): void {
    this.#instance.check("taper_session_seed", this.#session, toSeed(seed));
  }

  /** Stops its threads and lets go of its memory, as garbage collection would later. */
  dispose(): void {
    this.#instance.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}
