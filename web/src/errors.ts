/** In the order of `taper_status`. */
const STATUS_KINDS = [
  "invalid_file",
  "unsupported",
  "invalid_argument",
  "io",
  "device",
  "cancelled",
  "out_of_memory",
] as const;

/** `crashed` is a fault in taper itself, after which the model must be loaded again. */
export type ErrorKind = (typeof STATUS_KINDS)[number] | "crashed";

/** Every failure that taper reports. */
export class TaperError extends Error {
  override readonly name = "TaperError";
  readonly kind: ErrorKind;

  constructor(kind: ErrorKind, message: string, options: { help?: string; cause?: unknown } = {}) {
    super(options.help ? `${message}\n  help: ${options.help}` : message, options);
    this.kind = kind;
  }
}

export function invalidArgument(message: string, help?: string): TaperError {
  return new TaperError("invalid_argument", message, { help });
}

/** The runtime's advice is for its command and for C++. */
const REWORDINGS: [RegExp, string][] = [
  [/--no-verify/, "{ verify: false }"],
  [/--weights/, "the option `weights`"],
  [/--loop-limit/, "the option `loopLimit`"],
  [/give it one, with taper\.load.*/, "export the model again without it"],
  [/taper::load_model reads.*/, "compile a .pt2 first: taper compile model.pt2 -o model.pte"],
  [
    /download the raw file.*/,
    "check the URL: many servers answer with a page if a file is missing",
  ],
];

/** The error for a `taper_status` other than `TAPER_OK`. */
export function errorOfStatus(status: number, text: string): TaperError {
  const reworded = REWORDINGS.reduce((all, [ours, theirs]) => all.replace(ours, theirs), text);
  return new TaperError(STATUS_KINDS[status - 1] ?? "crashed", reworded);
}

/** Such as "a string" or "an Int32Array". */
export function typeOf(value: unknown): string {
  if (value === null || value === undefined) return String(value);
  const name =
    typeof value === "object" ? Object.prototype.toString.call(value).slice(8, -1) : typeof value;
  return `${/^[aeio]/i.test(name) ? "an" : "a"} ${name}`;
}

export function messageOf(cause: unknown): string {
  return cause instanceof Error ? cause.message : String(cause);
}
