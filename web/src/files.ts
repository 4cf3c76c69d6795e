// Brings a program or its weights into an instance's memory.
import { platform } from "#platform";
import { invalidArgument, typeOf } from "./errors.js";
import { bytesOf, type Instance } from "./instance.js";
import { chunksOf, readFailure, requireSuccess, type Stream, streamOfResponse } from "./streams.js";

/** A URL, in Node also a path, or else the file's contents. */
export type Source = string | URL | Response | Blob | ArrayBufferLike | ArrayBufferView;

export async function open(source: Source, signal: AbortSignal): Promise<Stream> {
  if (typeof source === "string" || source instanceof URL) return platform.open(source, signal);
  if (source instanceof Response) return streamOfResponse(requireSuccess(source));
  if (source instanceof Blob) {
    const name = "name" in source ? String(source.name) : "the blob";
    return { name, size: source.size, chunks: () => chunksOf(source.stream()) };
  }
  if (ArrayBuffer.isView(source) || typeOf(source).endsWith("ArrayBuffer")) {
    const bytes = ArrayBuffer.isView(source) ? bytesOf(source) : new Uint8Array(source);
    return { name: "the buffer", size: bytes.length, chunks: () => [bytes] };
  }
  throw invalidArgument(`a model is a URL, a Response, a Blob or bytes, but got ${typeOf(source)}`);
}

/** Gives the file's address and size. It is copied again only if it is larger than it was said to be. */
export async function receive(
  instance: Instance,
  stream: Stream,
  onChunk: (bytes: number) => void,
): Promise<[number, number]> {
  const address = instance.allocate(stream.size);
  const rest: Uint8Array[] = [];
  let [stored, size] = [0, 0];
  for await (const chunk of withOurErrors(stream)) {
    size += chunk.length;
    if (size <= stream.size) {
      instance.bytes(address + stored, chunk.length).set(chunk);
      stored = size;
    } else {
      rest.push(chunk);
    }
    onChunk(chunk.length);
  }
  if (rest.length === 0) return [address, size];

  rest.unshift(instance.bytes(address, stored).slice());
  instance.free(address);
  const whole = instance.allocate(size);
  let end = whole;
  for (const chunk of rest) {
    instance.bytes(end, chunk.length).set(chunk);
    end += chunk.length;
  }
  return [whole, size];
}

async function* withOurErrors(stream: Stream): AsyncGenerator<Uint8Array> {
  try {
    yield* stream.chunks();
  } catch (error) {
    readFailure(stream.name)(error);
  }
}
