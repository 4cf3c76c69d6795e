// Generating tokens with a language model.
import { platform } from "#platform";
import { convert, type TypedArray } from "./dtypes.js";
import { invalidArgument, typeOf } from "./errors.js";
import { Frame } from "./frame.js";
import type { Instance } from "./instance.js";
import { requireKnown, toSeed, wholeNumber } from "./options.js";
import { describe, store } from "./tensors.js";

export type Tokens = ArrayLike<number> | ArrayLike<bigint>;

/** The rules of sampling apply in this order, as they do in Hugging Face's transformers. */
export interface GenerateOptions {
  /**
   * May change the logits before each token is drawn. -Infinity rules a token out. The array is
   * valid only until the function returns, so it cannot be async.
   */
  constrain?: (logits: Float32Array) => unknown;
  /** Above 1, makes each token of the prompt and the answer less likely. */
  repeatPenalty?: number;
  /** 0, the default, takes the likeliest token. */
  temperature?: number;
  /** Keeps this many of the likeliest tokens. 0 keeps all. */
  topK?: number;
  /** Keeps the fewest tokens whose probabilities add up to this. */
  topP?: number;
  /** Keeps the tokens that are at least this likely, as a share of the likeliest. */
  minP?: number;
  /** Without one, each answer differs. */
  seed?: number | bigint;
  maxTokens?: number;
  /** The tokens that end an answer. By default the program's. */
  endTokens?: Tokens;
  /** Makes the iteration throw the signal's reason, before the next token. */
  signal?: AbortSignal;
}

// prettier-ignore
const OPTIONS = [
  "constrain", "repeatPenalty", "temperature", "topK", "topP", "minP", "seed", "maxTokens",
  "endTokens", "signal",
] as const;

/** In the order of `taper_finish`. */
const FINISH_REASONS = [
  undefined,
  "end",
  "end",
  "max_tokens",
  "context_full",
  "cancelled",
] as const;

export type FinishReason = NonNullable<(typeof FINISH_REASONS)[number]>;

/** An answer, token by token. An end token is its last. */
export interface Generation extends AsyncGenerator<number, void, void> {
  /** Those so far. */
  readonly tokens: readonly number[];
  /** Undefined while it is under way. */
  readonly finishReason: FinishReason | undefined;
}

export interface GeneratorInfo {
  /** The most tokens that the model can attend to. */
  contextLength: number;
  /** In Hz, or 0 if the model takes no audio. */
  sampleRate: number;
  endTokens: number[];
  hasEncoder: boolean;
}

interface Progress {
  tokens: number[];
  finishReason?: FinishReason;
}

const GENERATOR_INFO_BYTES = 32;
/** To C, a top-p or penalty of 0 means the default. This is the least float32 above it. */
const ALMOST_ZERO = 2 ** -149;

function isAudio(prompt: Tokens): prompt is Float32Array {
  return typeOf(prompt) === "a Float32Array";
}

function toTokens(tokens: Tokens, label: string): TypedArray {
  if (Array.isArray(tokens) || ArrayBuffer.isView(tokens)) return convert(tokens, "int64", label);
  throw invalidArgument(
    `${label} must be an array of tokens, but got ${typeOf(tokens)}`,
    'encode text with a tokenizer library, from model.file("tokenizer.json")',
  );
}

/** Gives the address of a `taper_generate_options`. */
function storeOptions(frame: Frame, options: GenerateOptions): number {
  requireKnown(options, OPTIONS);
  const { repeatPenalty = 1, temperature = 0, topK = 0, topP = 1, minP = 0 } = options;
  const { seed, maxTokens, endTokens, constrain } = options;
  if (Math.fround(repeatPenalty) === 0)
    throw invalidArgument("the repeat penalty must be a number above 0");
  const ends = endTokens === undefined ? undefined : toTokens(endTokens, "endTokens");
  const share = Math.fround(topP) === 0 ? ALMOST_ZERO : topP;
  const rules = Float32Array.of(repeatPenalty, temperature, share, minP);
  return frame.words([
    ...new Uint32Array(rules.buffer),
    ...new Uint32Array(BigInt64Array.of(BigInt(wholeNumber(topK, "topK", 0))).buffer),
    seed === undefined ? 0 : frame.integers([toSeed(seed)]),
    maxTokens === undefined ? 0 : frame.integers([wholeNumber(maxTokens, "maxTokens", 0)]),
    ends ? frame.copy(ends) : 0,
    ends?.length ?? 0,
    constrain ? frame.instance.invoke("taper_web_constraint") : 0,
    0,
  ]);
}

/** A model's generators. Each has a cache, so answers that overlap take one each. */
export class Generators {
  readonly #instance: Instance;
  readonly #session: number;
  /** The latest is last, since its cache is likeliest to hold the start of the next prompt. */
  readonly #idle: number[] = [];

  constructor(instance: Instance, session: number) {
    this.#instance = instance;
    this.#session = session;
  }

  describe(): GeneratorInfo {
    const instance = this.#instance;
    const generator = this.#take();
    this.#idle.push(generator);
    return Frame.during(instance, (frame) => {
      const info = frame.allocate(GENERATOR_INFO_BYTES);
      instance.check("taper_generator_describe", generator, info);
      const [contextLength = 0, sampleRate = 0] = instance.integers(info, 2);
      const [ends = 0, count = 0, hasEncoder] = instance.words(info + 16, 3);
      const endTokens = instance.integers(ends, count);
      return { contextLength, sampleRate, endTokens, hasEncoder: hasEncoder !== 0 };
    });
  }

  generate(prompt: Tokens, options: GenerateOptions): Generation {
    // The answer starts at its first iteration, and by then the caller may have changed these.
    const source = (isAudio(prompt) ? prompt : toTokens(prompt, "the prompt")).slice();
    const progress: Progress = { tokens: [] };
    return Object.defineProperties(this.#answer(source, { ...options }, progress), {
      tokens: { value: progress.tokens },
      finishReason: { get: () => progress.finishReason },
    }) as Generation;
  }

  async *#answer(
    prompt: TypedArray,
    options: GenerateOptions,
    progress: Progress,
  ): AsyncGenerator<number, void, void> {
    const generator = this.#take();
    try {
      this.#start(generator, prompt, options);
      progress.finishReason = this.#finishReason(generator);
      while (!progress.finishReason) {
        await platform.pause();
        options.signal?.throwIfAborted();
        const token = this.#next(generator, options.constrain);
        progress.tokens.push(token);
        progress.finishReason = this.#finishReason(generator);
        yield token;
      }
    } finally {
      progress.finishReason ??= "cancelled";
      this.#idle.push(generator);
    }
  }

  #take(): number {
    const create = (frame: Frame) => frame.results(1, "taper_generator_create", this.#session);
    return this.#idle.pop() ?? Frame.during(this.#instance, create)[0] ?? 0;
  }

  #start(generator: number, prompt: TypedArray, options: GenerateOptions): void {
    Frame.during(this.#instance, (frame) => {
      const source = store(frame, prompt, isAudio(prompt) ? "float32" : "int64", [prompt.length]);
      const tensor = frame.words(describe(frame, source));
      this.#instance.check(
        "taper_generator_start",
        generator,
        tensor,
        storeOptions(frame, options),
      );
    });
  }

  #finishReason(generator: number): FinishReason | undefined {
    return FINISH_REASONS[this.#instance.invoke("taper_generator_finish", generator)];
  }

  #next(generator: number, constrain: GenerateOptions["constrain"]): number {
    const instance = this.#instance;
    // An exception must not unwind through C++.
    const thrown: unknown[] = [];
    const guarded = (logits: number, count: number): void => {
      try {
        const view = new Float32Array(instance.bytes(logits, 0).buffer, logits, count);
        if (constrain?.(view) instanceof Promise)
          throw invalidArgument("`constrain` must change the logits at once, and cannot be async");
      } catch (error) {
        thrown.push(error);
      }
    };
    return Frame.during(instance, (frame) => {
      const token = frame.allocate(8);
      instance.constraining(guarded, () =>
        instance.check("taper_generator_next", generator, token),
      );
      if (thrown.length > 0) throw thrown[0];
      return instance.integers(token, 1)[0] ?? -1;
    });
  }
}
