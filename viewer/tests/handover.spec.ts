// What leaves the page, and what must not get into it.
import { copyFileSync, existsSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { env } from "node:process";
import { expect } from "@playwright/test";
import { cutrace, cutraceJson, drag, fixture, job, recorded, rowsOf, show, test } from "./harness";

const COUNT_LAUNCHES = `(async () => {
  const [engine] = globalThis.globals?.engines?.values() ?? [];
  if (!engine || !globals.state.engine?.ready) return null;
  const result = await engine.query("select count(*) as n from slice where name = 'cuLaunchKernel'");
  return Number(result.iter({}).get("n"));
})()`;

test("a window opens in a real Perfetto, and can be downloaded", async ({ page, view }, info) => {
  const address = await view("--perfetto", env.PERFETTO!, fixture("cache"));
  const from = cutraceJson("report", fixture("cache")).processes[0].steps.slowest[1].at_ns;
  await page.goto(`${address}#from=${from}&to=${from + 5e7}`);
  await expect(page.locator("#whole")).toBeEnabled();
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByText("Download").click(),
  ]);
  await download.saveAs(info.outputPath("window.pftrace"));
  const launches = (...words: string[]) =>
    cutraceJson("dump", "--name", "cuLaunchKernel", ...words).calls.length;
  cutrace(
    "cut",
    "--from",
    `${from}ns`,
    "--to",
    `${from + 5e7}ns`,
    "-o",
    info.outputPath("cut.pftrace"),
    fixture("cache"),
  );
  const expected = launches(info.outputPath("cut.pftrace"));
  expect([expected > 50, launches(info.outputPath("window.pftrace"))]).toEqual([true, expected]);

  const [perfetto] = await Promise.all([
    page.waitForEvent("popup"),
    page.locator("#perfetto").click(),
  ]);
  await expect(page.locator("#status")).toHaveText("Sent to Perfetto.", { timeout: 120_000 });
  await expect.poll(() => perfetto.evaluate(COUNT_LAUNCHES), { timeout: 120_000 }).toBe(expected);
});

test("a single file works with no request", async ({ page }, info) => {
  const file = info.outputPath("page.html");
  cutrace("view", "--html", file, fixture("item"), fixture("cache"));
  expect(statSync(file).size).toBeLessThan(5e6);
  const requests: string[] = [];
  page.on("request", (request) => requests.push(request.url()));
  await page.goto(`file://${file}#view=calls`);
  const total = async () =>
    (await rowsOf(page, "calls")).reduce((sum, row) => sum + Number(row.Count), 0);
  const whole = cutraceJson("report", fixture("item")).total_calls;
  expect(await total()).toBe(whole);
  await page.keyboard.press("1");
  await drag(page, "memory-0", 0.02, 0.48);
  await expect(page.locator(".window")).toContainText("cutrace cut --from 0s");
  await expect(page.locator("#hint")).toContainText("this file's nearest window to 0.1");
  await page.keyboard.press("5");
  expect(await total()).toBeLessThan(whole);
  expect(requests).toEqual([`file://${file}`]);
});

test("a program's own text stays text", async ({ page, view }, info) => {
  const file = info.outputPath("page.html");
  cutrace("view", "--html", file, recorded("markup"));
  for (const address of [await view(recorded("markup")), `file://${file}`]) {
    await page.goto(`${address}#view=kernels`);
    await expect(page.locator("#kernels")).toContainText(
      "</script><img/src=x/onerror=alert`1`><!--",
    );
    await expect(page.locator("img")).toHaveCount(0);
  }
});

for (const [name, words, hasData] of [
  ["empty", "is empty", false],
  ["cut", "is cut short", true],
  ["damaged", "is damaged", true],
] as const) {
  test(`a trace that is ${name} gets a message`, async ({ page, view }, info) => {
    const start = readFileSync(fixture("cache")).subarray(0, name === "empty" ? 0 : 200_000);
    writeFileSync(
      info.outputPath("bad.pftrace"),
      name === "damaged" ? Buffer.concat([start, Buffer.alloc(300_000)]) : start,
    );
    await view(info.outputPath("bad.pftrace"));
    await expect(page.getByRole("alert")).toContainText(words);
    await expect(page.locator("#findings")).toHaveCount(Number(hasData));
    if (!hasData) return;
    await page.locator("#view-memory").click();
    await expect(page.locator("#leaks")).toBeVisible();
    await expect(page.locator("main")).not.toContainText("Nothing was live");
  });
}

test("a trace that is replaced or removed gives a message, and no download", async ({
  page,
  view,
}, info) => {
  const trace = info.outputPath("run.pftrace");
  copyFileSync(fixture("item"), trace);
  const address = await view(trace);
  let downloads = 0;
  page.on("download", () => downloads++);
  for (const spoil of [() => copyFileSync(fixture("cache"), trace), () => rmSync(trace)]) {
    spoil();
    await show(page, address, "");
    await page.locator("#download").click();
    await expect(page.locator("#status")).toContainText("removed or replaced");
  }
  expect(downloads).toBe(0);
});

test("a missing trace gives no single file", () => {
  const file = test.info().outputPath("page.html");
  expect(() => cutrace("view", "--html", file, "missing.pftrace")).toThrow("missing.pftrace");
  expect(existsSync(file)).toBe(false);
});

test("the single file holds source only on request", async ({ page }, info) => {
  for (const words of [[], ["--with-source"]]) {
    const file = info.outputPath(`page-${words.length}.html`);
    cutrace("view", "--html", file, "--source-dir", "../docs", ...words, job("slow.pftrace"));
    expect(readFileSync(file, "utf8").includes("history.append")).toBe(words.length > 0);
    await show(page, `file://${file}`, "view=hotspots");
    await expect(page.locator("#source")).toContainText(
      words.length ? "history.append" : "add --with-source",
    );
  }
});

test("the single file works in a notebook's frame", async ({ page }, info) => {
  const [file, notebook] = [info.outputPath("page.html"), info.outputPath("notebook.html")];
  cutrace("view", "--html", file, fixture("item"));
  const text = readFileSync(file, "utf8").replaceAll("&", "&amp;").replaceAll('"', "&quot;");
  writeFileSync(
    notebook,
    `<meta charset="utf-8"><iframe width=1200 height=720 srcdoc="${text}"></iframe>`,
  );
  await page.goto(`file://${notebook}`);
  const frame = page.frameLocator("iframe");
  await frame.locator("#view-kernels").click();
  await frame.locator("#kernels-search").fill("memcpy");
  await expect(frame.locator("#kernels tbody tr").first()).toContainText("Memcpy");
  await frame.locator("#kernels .link").first().click();
  await expect(frame.locator("#source [aria-current]")).toBeVisible();
  expect(page.url()).toBe(`file://${notebook}`);
});
