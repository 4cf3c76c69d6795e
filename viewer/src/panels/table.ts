// A table that sorts by any column, and makes rows only as they are scrolled to.
import { button, type Child, fill, html } from "../dom";

const ROWS_AT_A_TIME = 60;

export interface Column<Row> {
  name: string;
  /** What it is sorted by. Numbers start with the largest. */
  key: (row: Row) => number | string;
  /** What it shows, if not the key. */
  cell?: (row: Row) => Child[];
  /** The class of its cells. Paths share the room that is left, and keep their ends. */
  style: "number" | "bar" | "text" | "muted" | "path" | "muted path";
  /** Left out where the table is narrow. */
  isMinor?: boolean;
}

const collator = new Intl.Collator("en", { numeric: true });

export class Table<Row> {
  readonly element: HTMLElement;
  private readonly body = html("tbody");
  private readonly headers = new Map<Column<Row>, HTMLElement>();
  private readonly shown = new Map<Row, HTMLElement>();
  private readonly note = html("p", "note");
  private rows: readonly Row[] = [];
  private sorted: readonly Row[] = [];
  private isDescending = true;
  private isSelected: (row: Row) => boolean = () => false;

  /** Rows keep their order until there is a column to sort by. A `footnote` stays in sight. */
  constructor(
    private readonly columns: Column<Row>[],
    private sortedBy: Column<Row> | undefined,
    private readonly choose: (row: Row) => void,
    footnote = "",
  ) {
    for (const column of columns) {
      const sort = button({}, () => this.sortBy(column), column.name);
      this.headers.set(column, html("th", { class: classOf(column), scope: "col" }, sort));
    }
    const head = html("thead", {}, html("tr", {}, ...this.headers.values()));
    this.element = html(
      "div",
      "table",
      html("table", {}, head, this.body),
      this.note,
      footnote && html("p", "footnote", footnote),
    );
    const whenNearEnd = { root: this.element, rootMargin: "400px" };
    new IntersectionObserver((changes) => {
      if (changes.some((change) => change.isIntersecting)) this.showMore();
    }, whenNearEnd).observe(this.note);
  }

  setRows(rows: readonly Row[]): void {
    this.rows = rows;
    this.sorted = this.inOrder();
    for (const [column, header] of this.headers) {
      const order = this.isDescending ? "descending" : "ascending";
      header.ariaSort = column === this.sortedBy ? order : null;
    }
    this.shown.clear();
    fill(this.body, []);
    fill(this.note, [rows.length === 0 && "Nothing to list."]);
    this.element.scrollTop = 0;
    this.showMore();
  }

  mark(isSelected: (row: Row) => boolean): void {
    this.isSelected = isSelected;
    for (const [row, element] of this.shown) element.classList.toggle("selected", isSelected(row));
  }

  /** Scrolls to a row, if it is listed. */
  reveal(row: Row): void {
    const position = this.sorted.indexOf(row);
    while (this.shown.size <= position) this.showMore();
    this.shown.get(row)?.scrollIntoView({ block: "nearest", inline: "start" });
  }

  private sortBy(column: Column<Row>): void {
    const isNumeric = column.style === "number" || column.style === "bar";
    this.isDescending = column === this.sortedBy ? !this.isDescending : isNumeric;
    this.sortedBy = column;
    this.setRows(this.rows);
  }

  private inOrder(): readonly Row[] {
    const column = this.sortedBy;
    if (!column) return this.rows;
    const sign = this.isDescending ? -1 : 1;
    const compare = (a: number | string, b: number | string) =>
      typeof a === "number" && typeof b === "number"
        ? compareNumbers(a, b)
        : collator.compare(`${a}`, `${b}`);
    return this.rows
      .map((row) => ({ row, key: column.key(row) }))
      .sort((a, b) => sign * compare(a.key, b.key))
      .map(({ row }) => row);
  }

  private showMore(): void {
    for (const row of this.sorted.slice(this.shown.size, this.shown.size + ROWS_AT_A_TIME)) {
      const element = html("tr", { tabindex: 0 }, ...this.columns.map((c) => cellOf(c, row)));
      element.classList.toggle("selected", this.isSelected(row));
      element.addEventListener("click", () => this.choose(row));
      element.addEventListener("keydown", (event) => {
        if (event.key === "Enter") this.choose(row);
      });
      this.shown.set(row, this.body.appendChild(element));
    }
  }
}

function classOf<Row>({ style, isMinor }: Column<Row>): string {
  return isMinor ? `${style} minor` : style;
}

function cellOf<Row>(column: Column<Row>, row: Row): HTMLElement {
  const cell = html(
    "td",
    classOf(column),
    ...(column.cell?.(row) ?? [html("bdi", {}, `${column.key(row)}`)]),
  );
  cell.title = cell.textContent;
  return cell;
}

/** NaN is above all else, so that it is seen. */
function compareNumbers(a: number, b: number): number {
  return Number(Number.isNaN(a)) - Number(Number.isNaN(b)) || Number(a > b) - Number(a < b);
}
