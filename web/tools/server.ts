// A server of static files on localhost, for tests and benchmarks.
import { once } from "node:events";
import { createReadStream, statSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { extname, join } from "node:path";
import { pipeline } from "node:stream";

/** The headers with which a page may use threads. */
export const ISOLATION = {
  "Cross-Origin-Opener-Policy": "same-origin",
  "Cross-Origin-Embedder-Policy": "require-corp",
};

const TYPES: Record<string, string> = {
  ".html": "text/html",
  ".js": "text/javascript",
  ".mjs": "text/javascript",
  ".wasm": "application/wasm",
};

/** By the first part of a path: a folder, or a function that answers. "" is for all others. */
export type Routes = Record<string, string | RequestListener>;

export interface Server {
  url: string;
  /** The size of each file that was sent, by its path. */
  sent: Map<string, number>;
  close(): void;
}

export function textRoute(type: string, text: string): RequestListener {
  return (_, response) => response.setHeader("Content-Type", type).end(text);
}

export async function serve(routes: Routes, headers: Record<string, string> = {}): Promise<Server> {
  const sent = new Map<string, number>();
  const server = createServer((request, response) => {
    for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
    const { pathname } = new URL(request.url ?? "", "http://localhost");
    const [, first = "", ...rest] = pathname.split("/");
    const route = routes[first] ?? routes[""];
    if (typeof route === "function") {
      route(request, response);
      return;
    }
    const file = route && join(route, ...(first in routes ? rest : [first, ...rest]));
    const facts = file ? statSync(file, { throwIfNoEntry: false }) : undefined;
    if (!file || !facts?.isFile()) {
      response.writeHead(404).end();
      return;
    }
    const type = TYPES[extname(file)] ?? "application/octet-stream";
    response.writeHead(200, { "Content-Type": type, "Content-Length": facts.size });
    sent.set(pathname, facts.size);
    pipeline(createReadStream(file, { highWaterMark: 2 ** 20 }), response, () => undefined);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    sent,
    close: () => server.close().closeAllConnections(),
  };
}
