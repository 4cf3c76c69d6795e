import { bytesOf, type Instance } from "./instance.js";

/** The memory of one call's arguments. Each method gives the address of what it has stored. */
export class Frame {
  readonly instance: Instance;
  readonly #addresses: number[] = [];

  private constructor(instance: Instance) {
    this.instance = instance;
  }

  /** Frees the frame after the action. */
  static during<T>(instance: Instance, action: (frame: Frame) => T): T {
    const frame = new Frame(instance);
    try {
      return action(frame);
    } finally {
      for (const address of frame.#addresses) instance.free(address);
    }
  }

  allocate(size: number): number {
    const address = this.instance.allocate(size);
    this.#addresses.push(address);
    return address;
  }

  copy(view: ArrayBufferView): number {
    const address = this.allocate(view.byteLength);
    this.instance.bytes(address, view.byteLength).set(bytesOf(view));
    return address;
  }

  words(words: readonly number[]): number {
    return this.copy(Uint32Array.from(words));
  }

  integers(integers: readonly (number | bigint)[]): number {
    return this.copy(BigInt64Array.from(integers, BigInt));
  }

  text(text: string): number {
    return this.copy(new TextEncoder().encode(`${text}\0`));
  }

  /** Calls a C function whose last `count` parameters each receive a word, and gives those. */
  results(count: number, name: string, ...parameters: number[]): number[] {
    const address = this.allocate(4 * count);
    const places = Array.from({ length: count }, (_, k) => address + 4 * k);
    this.instance.check(name, ...parameters, ...places);
    return this.instance.words(address, count);
  }

  /** Calls a C function whose last parameter receives a structure of words, and gives those. */
  structure(words: number, name: string, ...parameters: number[]): number[] {
    const address = this.allocate(4 * words);
    this.instance.check(name, ...parameters, address);
    return this.instance.words(address, words);
  }
}
