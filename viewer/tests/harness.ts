// tests/test_viewer.py sets the variables, and records the traces that are not fixtures.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { env } from "node:process";
import { test as base, expect, type Page } from "@playwright/test";

export const fixture = (name: string) => `../tests/fixtures/format-1-h200-${name}.pftrace`;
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

/** Each row's exact values, with every row shown. */
export async function rowsOf(page: Page, panel: string) {
  await page.waitForSelector(`#${panel} tbody tr`);
  const more = page.locator(`#${panel} .more`);
  while (await more.isVisible()) await more.click();
  return page.$$eval(`#${panel} tbody tr`, (rows) =>
    rows.map((row) => [...row.querySelectorAll("td")].map((cell) => cell.title)),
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
