// A table to sort and search. Its order and its search are kept in the address.
import { type Child, h, remark, styled } from "./dom";
import { remember, State } from "./state";

export interface Column<Item> {
  title: string;
  value: (item: Item) => number | string;
  /** A figure in words, which a search finds too. */
  format?: (value: number, item: Item) => string;
  show?: (item: Item) => Child;
  /** Text starts at the left and takes the spare width. */
  isText?: boolean;
}

interface Options<Item> {
  /** The column that sorts it at first. */
  order?: number;
  rows?: number;
  ifEmpty?: string;
  decorate?: (row: HTMLElement, item: Item) => void;
}

function textOf<Item>({ value, format }: Column<Item>, item: Item): string {
  return format ? format(Number(value(item)), item) : String(value(item));
}

function cell<Item>(column: Column<Item>, item: Item): HTMLElement {
  const text = textOf(column, item);
  const className = column.isText ? "text" : text.startsWith("~") ? "estimate" : "";
  return h("td", { className, title: String(column.value(item)) }, column.show?.(item) ?? text);
}

function compare(a: number | string, b: number | string): number {
  return typeof a === "number" && typeof b === "number"
    ? b - a
    : String(a).localeCompare(String(b));
}

export function table<Item>(
  id: string,
  items: Item[],
  columns: Column<Item>[],
  options: Options<Item> = {},
): HTMLElement {
  if (!items.length) return remark(options.ifEmpty ?? "None.");
  const state = new State();
  let order = Number(state.text(`${id}-sort`)) || (options.order ?? 0) + 1;
  let limit = options.rows ?? 25;
  const nothing = h("p", { className: "quiet", role: "status" });
  const body = h("tbody");
  const more = h("button", { className: "more" });
  const search = h("input", {
    id: `${id}-search`,
    type: "search",
    placeholder: "Search",
    ariaLabel: "Search",
    value: state.text(`${id}-search`),
  });
  const heads = columns.map((column, i) => {
    const onclick = () => {
      order = order === i + 1 ? -order : i + 1;
      remember({ [`${id}-sort`]: order });
      draw();
    };
    const head = h("th", { scope: "col" }, h("button", { onclick }, column.title));
    if (!column.isText) return head;
    head.className = "text";
    return styled(head, {
      width: columns.filter((each) => each.isText).length > 1 ? "35%" : "100%",
    });
  });

  function draw(): void {
    const words = search.value.toLowerCase().split(/\s+/);
    const by = columns[Math.abs(order) - 1] ?? columns[0];
    const shown = items
      .filter((item) => {
        if (!search.value) return true;
        const text = columns
          .map((column) => textOf(column, item))
          .join(" ")
          .toLowerCase();
        return words.every((word) => text.includes(word));
      })
      .sort((a, b) => (by ? Math.sign(order) * compare(by.value(a), by.value(b)) : 0));
    heads.forEach((head, i) => {
      const isDescending =
        order > 0 !== items.some((item) => typeof columns[i]?.value(item) === "string");
      head.ariaSort =
        i + 1 === Math.abs(order) ? (isDescending ? "descending" : "ascending") : null;
    });
    body.replaceChildren(
      ...shown.slice(0, limit).map((item) => {
        const row = h("tr", {}, ...columns.map((column) => cell(column, item)));
        options.decorate?.(row, item);
        return row;
      }),
    );
    nothing.textContent = shown.length
      ? ""
      : `None of the ${items.length} rows has "${search.value}".`;
    more.hidden = shown.length <= limit;
    more.textContent = `Show more of the ${shown.length} rows`;
  }

  search.oninput = () => {
    remember({ [`${id}-search`]: search.value });
    draw();
  };
  more.onclick = () => {
    limit *= 4;
    draw();
  };
  search.hidden = items.length < 6 && !search.value;
  draw();
  return h(
    "div",
    { className: "table" },
    search,
    h("table", {}, h("thead", {}, h("tr", {}, ...heads)), body),
    nothing,
    more,
  );
}
