// A file on its way from the network, the disk or the caller.
import { messageOf, TaperError } from "./errors.js";

export interface Stream {
  /** For errors. */
  name: string;
  /** In bytes, or 0 if it is unknown. It is a hint: CORS hides that a download is compressed. */
  size: number;
  chunks(): AsyncIterable<Uint8Array> | Iterable<Uint8Array>;
}

/** A `data:` URL is as long as its file. */
function shortened(location: string | URL): string {
  return String(location).replace(/^(.{200}).+/s, "$1...");
}

export function readFailure(name: string): (cause: unknown) => never {
  return (cause) => {
    throw new TaperError("io", `cannot read ${name}: ${messageOf(cause)}`, { cause });
  };
}

export function requireSuccess(response: Response): Response {
  if (response.ok) return response;
  const answer = `${response.status} ${response.statusText}`.trim();
  throw new TaperError("io", `cannot fetch ${nameOf(response)}: the server answered ${answer}`);
}

export async function download(url: string | URL, signal?: AbortSignal): Promise<Response> {
  const response = await fetch(url, { signal }).catch((cause: unknown) => {
    const help = "check the URL and the network; another origin must allow yours with CORS";
    throw new TaperError("io", `cannot fetch ${shortened(url)}: ${messageOf(cause)}`, {
      help,
      cause,
    });
  });
  return requireSuccess(response);
}

function nameOf(response: Response): string {
  return shortened(response.url) || "the response";
}

/** Safari's streams are not iterable. */
export async function* chunksOf(body: ReadableStream<Uint8Array>): AsyncGenerator<Uint8Array> {
  const reader = body.getReader();
  for (let next = await reader.read(); !next.done; next = await reader.read()) yield next.value;
}

export function streamOfResponse(response: Response): Stream {
  const { headers } = response;
  return {
    name: nameOf(response),
    size: headers.has("content-encoding") ? 0 : Number(headers.get("content-length")) || 0,
    chunks: () => (response.body ? chunksOf(response.body) : []),
  };
}
