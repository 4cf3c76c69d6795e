import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { type Browser, chromium } from "playwright-core";

export type { Browser };

/** The one that $CHROMIUM names, or else the one on the PATH. */
export function launchChromium(): Promise<Browser> {
  const candidates = (process.env.PATH ?? "").split(delimiter).map((at) => join(at, "chromium"));
  const executablePath = process.env.CHROMIUM ?? candidates.find((file) => existsSync(file));
  if (!executablePath) throw new Error("there is no chromium on the PATH; set CHROMIUM");
  // Playwright itself turns off background networking, updates and syncing.
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}
