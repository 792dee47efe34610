// tests/test_viewer.py sets the variables, and records the traces that are not fixtures.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { env } from "node:process";
import { test as base, expect, type Page } from "@playwright/test";

export const fixture = (name: string) => `../tests/fixtures/format-1-h200-${name}.pftrace`;
export const job = (name: string) => `../tests/fixtures/jobs/${name}`;
export const recorded = (name: string) => `${env.RECORDED}/${name}`;

export function cutrace(...words: string[]) {
  return execFileSync(env.CUTRACE!, words, { encoding: "utf8", maxBuffer: 1 << 28, stdio: "pipe" });
}

export function cutraceJson(verb: string, ...words: string[]) {
  return JSON.parse(cutrace(verb, "--json", ...words));
}

export const test = base.extend<{ view: (...words: string[]) => Promise<string> }>({
  view: async ({ page }, use) => {
    const servers: ReturnType<typeof spawn>[] = [];
    const errors: string[] = [];
    page.on("pageerror", (error) => errors.push(error.message));
    await use(async (...words) => {
      const server = spawn(env.CUTRACE!, ["view", "--no-open", ...words]);
      servers.push(server);
      const address = String(await once(server.stdout, "data")).trim();
      await page.goto(address);
      await page.waitForSelector("main");
      return address;
    });
    servers.forEach((server) => server.kill());
    expect(errors).toEqual([]);
  },
});

/** Each row's exact values by their columns' titles, with every row shown. */
export async function rowsOf(page: Page, panel: string): Promise<Record<string, string>[]> {
  await page.waitForSelector(`#${panel} tbody tr`);
  const more = page.locator(`#${panel} .more`);
  while (await more.isVisible()) await more.click();
  return page.$eval(`#${panel} table`, (table: HTMLTableElement) => {
    const [head, ...rows] = [...table.rows].map((row) => [...row.cells]);
    return rows.map((cells) =>
      Object.fromEntries(cells.map((cell, i) => [head[i].textContent, cell.title])),
    );
  });
}

/** Opens an address, and waits until the page has drawn it. */
export async function show(page: Page, address: string, hash: string) {
  await page.goto("about:blank");
  await page.goto(`${address}#${hash}`);
  await page.waitForSelector("main");
}

/** The exact sum of a flame graph's boxes with this label, or with a label that starts so. */
export async function boxSum(page: Page, panel: string, label: string) {
  await page.waitForSelector(`#${panel} .flame svg`);
  type Box = { name: string; value: number; children: Box[] };
  return page.$eval(
    `#${panel} .flame g.frame`,
    (element, wanted) => {
      const sum = ({ name, value, children }: Box): number =>
        name.split(" ").slice(2).join(" ").startsWith(wanted)
          ? value
          : children.reduce((all, child) => all + sum(child), 0);
      return sum((element as unknown as { __data__: { data: Box } }).__data__.data);
    },
    label,
  );
}

export function expectNear(value: string | number, expected: number, slack = 1000) {
  expect(Math.abs(Number(value) - expected), `${value} against ${expected}`).toBeLessThanOrEqual(
    slack,
  );
}

export async function drag(page: Page, panel: string, from: number, to: number) {
  const area = page.locator(`#${panel} .u-over`);
  await area.scrollIntoViewIfNeeded();
  const box = (await area.boundingBox())!;
  await page.mouse.move(box.x + from * box.width, box.y + 40);
  await page.mouse.down();
  await page.mouse.move(box.x + to * box.width, box.y + 40, { steps: 4 });
  await page.mouse.up();
  await expect(page.locator("#whole")).toBeEnabled();
}
