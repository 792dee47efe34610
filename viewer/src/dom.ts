// Builds elements. A string is always text, and never markup.

export type Child = Node | string | null | false;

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
