// A table to sort and search. Its order and its search are kept in the address.
import { type Child, h, remark } from "./dom";
import { remember, State } from "./state";

export interface Column<Item> {
  title: string;
  value: (item: Item) => number | string;
  show?: (item: Item) => Child;
  /** Text starts at the left and takes the spare width. */
  isText?: boolean;
}

const FIRST_ROWS = 25;

function compare(a: number | string, b: number | string): number {
  return typeof a === "number" && typeof b === "number"
    ? b - a
    : String(a).localeCompare(String(b));
}

export function table<Item>(
  id: string,
  items: Item[],
  columns: Column<Item>[],
  firstOrder: number,
): HTMLElement {
  if (!items.length) return remark("None.");
  const state = new State();
  let order = Number(state.text(`${id}-sort`)) || firstOrder + 1;
  let limit = FIRST_ROWS;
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
    return h(
      "th",
      { className: column.isText ? "text" : "", scope: "col" },
      h("button", { onclick }, column.title),
    );
  });

  function draw(): void {
    const words = search.value.toLowerCase().split(/\s+/);
    const by = columns[Math.abs(order) - 1] ?? columns[0];
    const shown = items
      .filter((item) => {
        const text = columns
          .map((column) => (column.isText ? column.value(item) : ""))
          .join(" ")
          .toLowerCase();
        return words.every((word) => text.includes(word));
      })
      .sort((a, b) => (by ? Math.sign(order) * compare(by.value(a), by.value(b)) : 0));
    heads.forEach((head, i) => {
      const isDescending = order > 0 !== Boolean(columns[i]?.isText);
      head.ariaSort =
        i + 1 === Math.abs(order) ? (isDescending ? "descending" : "ascending") : null;
    });
    body.replaceChildren(
      ...shown.slice(0, limit).map((item) =>
        h(
          "tr",
          {},
          ...columns.map((column) => {
            const value = String(column.value(item));
            return h(
              "td",
              { className: column.isText ? "text" : "", title: value },
              column.show ? column.show(item) : value,
            );
          }),
        ),
      ),
    );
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
    more,
  );
}
