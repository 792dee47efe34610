// Builds elements. A string is always text, and never markup.

export type Child = Node | string | null | false;

const FIRST_PARAGRAPHS = 3;

export function h<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]> = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child !== null && child !== false));
  return element;
}

export function styled<T extends HTMLElement>(element: T, style: Partial<CSSStyleDeclaration>): T {
  Object.assign(element.style, style);
  return element;
}

export function panel(id: string, title: string, note: string, ...children: Child[]): HTMLElement {
  const heading = h("h2", {}, title, note ? h("small", {}, note) : null);
  return h("section", { id, className: "panel" }, heading, ...children);
}

export function remark(text: string): HTMLElement {
  return h("p", { className: "quiet" }, text);
}

export function badge(text: string, tone = ""): HTMLElement {
  return h("span", { className: `badge ${tone}` }, text);
}

/** The CLI's text, in which backticks mark code. */
export function prose(text: string): Child[] {
  return text.split(/`([^`]*)`/).map((part, i) => (i % 2 ? h("code", {}, part) : part));
}

export function link(text: string, follow: () => void): HTMLElement {
  const onclick = (event: Event) => {
    event.preventDefault();
    follow();
  };
  return h("button", { className: "link", onclick }, text);
}

/** A large job may have a thousand of them, so all but the first few are folded away. */
export function paragraphs(key: string, texts: string[]): HTMLElement[] {
  const all = texts.map((text) => h("p", {}, text));
  const rest = all.splice(FIRST_PARAGRAPHS);
  return rest.length ? [...all, disclosure(key, [`${rest.length} more`], () => rest)] : all;
}

export function alertBox(messages: string[]): HTMLElement[] {
  const box = h("div", { className: "alerts", role: "alert" }, ...paragraphs("alerts", messages));
  return messages.length ? [box] : [];
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

const opened = new Map<string, boolean>();

/** It is filled when it first opens. By its key, it stays open when the page is drawn again. */
export function disclosure(
  key: string,
  summary: Child[],
  content: () => Child[],
  startsOpen = false,
): HTMLElement {
  const body = h("div");
  const open = opened.get(key) ?? startsOpen;
  const details = h("details", { open }, h("summary", {}, ...summary), body);
  const fill = () => {
    if (details.open && !body.firstChild) body.append(h("div", {}, ...content()));
  };
  details.ontoggle = () => {
    opened.set(key, details.open);
    fill();
  };
  fill();
  return details;
}

export function bar(share: number): HTMLElement {
  return styled(h("i"), { width: `${100 * share}%` });
}

export function controls(...children: Child[]): HTMLElement {
  return h("div", { className: "controls" }, ...children);
}

export function choice(
  id: string,
  options: Record<string, string>,
  chosen: string,
  choose: (key: string) => void,
): HTMLElement {
  const buttons = Object.entries(options).map(([key, label]) =>
    h(
      "button",
      { id: `${id}-${key}`, ariaPressed: String(key === chosen), onclick: () => choose(key) },
      label,
    ),
  );
  return h("div", { className: "choice", role: "group" }, ...buttons);
}

export function themeColour(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/** Draws once the element has a width, and again when that changes. */
export function whenSized(element: HTMLElement, draw: (width: number) => void): HTMLElement {
  let drawn = 0;
  new ResizeObserver(() => {
    if (element.clientWidth && element.clientWidth !== drawn) draw((drawn = element.clientWidth));
  }).observe(element);
  return element;
}

export function legendTable(titles: string[], rows: Child[]): HTMLElement {
  const head = h("thead", {}, h("tr", {}, h("td"), ...titles.map((title) => h("td", {}, title))));
  return h("table", { className: "legend" }, head, h("tbody", {}, ...rows));
}

export function legendRow(colour: string, label: string, ...cells: Child[]): HTMLElement {
  const swatch = styled(h("i"), { background: colour });
  return h("tr", {}, h("th", { scope: "row", title: label }, swatch, label), ...cells);
}
