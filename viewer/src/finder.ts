// Finds the nodes that a query names: by path, operator, shape, line of source or pasted code.
import { at, entry, unique } from "./arrays";
import type { Model, Node } from "./model";

/** What can be found of a node, in lowercase, with an item on each line. */
interface Entry {
  node: Node;
  /** Its modules, or a weight's name. Only here does a number alone count. */
  paths: string;
  /** Those, and its name, operators, engine and types. */
  names: string;
  places: string;
  /** Its lines of source, without spaces. */
  code: string;
  /** The names, and its source, kernel and arguments' types. */
  all: string;
}

type Test = (entry: Entry) => boolean;

function escaped(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}

function plain(text: string): string {
  return text
    .normalize("NFKC")
    .replace(/\p{Cf}/gu, "")
    .toLowerCase()
    .replaceAll("::", ".");
}

function withoutSpaces(text: string): string {
  return text.replace(/[^\S\n]/g, "");
}

function isNumber(word: string | undefined): boolean {
  return /^\d+$/.test(word ?? "");
}

/** A word is found anywhere in a line, but a number at either of its ends must be whole. */
function wordPattern(word: string): string {
  return `${/^\d/.test(word) ? "(?<!\\d)" : ""}${escaped(word)}${/\d$/.test(word) ? "(?!\\d)" : ""}`;
}

function matching(field: Exclude<keyof Entry, "node">, pattern: string): Test {
  const expression = new RegExp(pattern, "m");
  return (entry) => expression.test(entry[field]);
}

/** "layer 3" is in "layer.3", "layers_3" and "layer3", but not in "layer1.3" or "layer.30". */
function adjacentNumbers(words: string[]): Test[] {
  const runs: string[] = [];
  for (const [k, word] of words.entries()) {
    if (!isNumber(word)) continue;
    const before = words[k - 1];
    let start = "(^|\\.)";
    if (isNumber(before)) start = `${runs.pop()}\\.`;
    else if (before) start = `${wordPattern(before)}[a-z_]*\\.?`;
    runs.push(`${start}${word}(?=\\.|$)`);
  }
  return runs.map((run) => matching("paths", run));
}

/** The numbers are components of one path, in their order. */
function orderedNumbers(words: string[]): Test[] {
  const components = words.filter(isNumber).map((number) => `(^|\\.)${number}(?=\\.|$)`);
  return components.length > 0 ? [matching("paths", components.join(".*"))] : [];
}

export class Finder {
  private readonly entries: Entry[];
  /** What each constant and state is called, apart from the module of its first reader. */
  private readonly weights: Entry[] = [];
  private readonly elementTypes: Set<string>;
  private readonly size: RegExp;
  /** Such as "1x128x384", outside brackets. */
  private readonly sizes: RegExp;
  private readonly tuple: RegExp;

  constructor(model: Model) {
    const symbols = model.data.symbols.map(({ name }) => escaped(plain(name)));
    const size = `(?:${["≤?\\d+", ...symbols.sort((a, b) => b.length - a.length)].join("|")})`;
    this.size = new RegExp(size, "g");
    this.sizes = new RegExp(`(?<![\\w.])${size}(?: ?[x*,] ?${size})+(?![\\w.]|[^[]*\\])`, "g");
    this.tuple = new RegExp(`\\( ?(${size}(?: ?, ?${size})*)[, ]*\\)`, "g");
    const types = unique(model.nodes.flatMap((node) => node.data.results.map(({ type }) => type)));
    this.elementTypes = new Set(types.map((type) => at(type.split("["), 0)));

    // Many nodes share a text.
    const known = new Map<string, string>();
    const lines = (texts: (string | undefined)[], spell = plain) =>
      texts.flatMap((text) => (text ? entry(known, text, () => spell(text)) : [])).join("\n");
    const shapes = (texts: (string | undefined)[]) => lines(texts, (t) => this.bracketed(plain(t)));
    this.entries = model.nodes.map((node) => {
      const { kind, name, op, module, results, kernel } = node.data;
      const { origins } = node;
      const types = shapes([node.value, ...results.slice(1)].map((result) => result?.type));
      // A program that names no weight has "convolution_3.weight", in the module "conv1".
      const alias = kind === "constant" && module && /\.\w+$/.exec(name)?.[0];
      const ownPaths = node.isOperator ? "" : plain(name);
      const paths = `${ownPaths}\n${lines([module, ...origins.map((origin) => origin.module)])}`;
      const ownNames = [plain(name), alias ? plain(module + alias) : "", types].join("\n");
      const ops = lines([op, node.engine || kind, ...origins.map((origin) => origin.op)]);
      const names = [paths, ownNames, ops].join("\n");
      const places = plain(origins.map(({ file, line }) => `/${file}:${line}`).join("\n"));
      const code = lines(origins.map((origin) => origin.code));
      const views = node.data.arguments.map(([, text]) => / as (.*)/.exec(model.text(text))?.[1]);
      const all = [names, places, code, shapes([kernel, ...views])].join("\n");
      if (kind === "constant" || kind === "state") {
        this.weights.push({
          node,
          paths: ownPaths,
          names: ownNames,
          places: "",
          code: "",
          all: "",
        });
      }
      return { node, paths, names, places, code: withoutSpaces(code), all };
    });
  }

  /** What the strictest reading of the query finds, with the calls that read any weights it names. */
  find(query: string): Node[] {
    const text = plain(query).replace(/\s+/g, " ").trim();
    for (const tests of this.readingsOf(text)) {
      const among = (entries: Entry[]) =>
        entries.filter((entry) => tests.every((test) => test(entry))).map(({ node }) => node);
      const found = among(this.entries);
      if (found.length === 0) continue;
      const readers = among(this.weights).flatMap((w) => [...w.consumers, ...w.writers]);
      // Weights come first in a graph, but are seldom what is sought.
      const rank = (node: Node) => (node.data.name.toLowerCase() === text ? 2 : +node.isOperator);
      return unique([...found, ...readers]).sort((a, b) => rank(b) - rank(a) || a.index - b.index);
    }
    return [];
  }

  /** Spells every shape in one way: "[1,128,384]". */
  private bracketed(text: string): string {
    return text
      .replaceAll("<=", "≤")
      .replace(/(?:torch\.)?size\((\[.*?\])\)/g, "$1")
      .replace(this.tuple, "[$1]")
      .replace(/\[.*?\]/g, (shape) => withoutSpaces(shape).replaceAll("×", ","))
      .replace(/[^\s×]+(?: ?× ?[^\s×]+)+/g, (sizes) => `[${sizes.split(/ ?× ?/).join()}]`)
      .replace(this.sizes, (sizes) => `[${sizes.match(this.size)?.join()}]`);
  }

  private wordsOf(text: string): string[] {
    const indexed = (whole: string, before: string, index: string) =>
      this.elementTypes.has(before) ? whole : `${before}.${index}`;
    return this.bracketed(text.replace(/(\.py)["']?,? line /g, "$1:"))
      .replace(/(\w+)\[(\d+)\]/g, indexed)
      .split(" ")
      .map((word) => word.replace(/^(["'`%]|torch\.ops\.)+|["'`,;]+$/g, ""))
      .filter(Boolean);
  }

  /** From the strictest, which looks at names alone, to the loosest. */
  private readingsOf(text: string): Test[][] {
    // A traceback has `File "model.py", line 41, in forward`.
    const words = this.wordsOf(text.replace(/^file (".*", line \d+), in \S+$/, "$1"));
    const wordsIn = (field: "names" | "all") =>
      words
        .filter((word) => !isNumber(word))
        .map((word) =>
          /\.\w+:\d+$/.test(word)
            ? matching("places", `[/\\\\]${escaped(word)}$`)
            : matching(field, wordPattern(word)),
        );
    if (words.length === 0) return [];
    const adjacent = adjacentNumbers(words);
    if (isNumber(text)) {
      // That is also how a box shows the shape of a vector.
      const isVector = matching("names", `\\[${text}\\]`);
      return [[(entry) => at(adjacent, 0)(entry) || isVector(entry)]];
    }
    return [
      [...adjacent, ...wordsIn("names")],
      [...orderedNumbers(words), ...wordsIn("names")],
      [matching("code", wordPattern(withoutSpaces(text)))],
      [...orderedNumbers(words), ...wordsIn("all")],
    ];
  }
}
