// The window, the links, the search and the keys, as people use them.
import { expect, type Page } from "@playwright/test";
import { boxSum, cutraceJson, drag, fixture, job, recorded, rowsOf, show, test } from "./harness";

const hashOf = (page: Page) => new URLSearchParams(new URL(page.url()).hash.slice(1));
const spanOf = (page: Page) => ["from", "to"].map((key) => Number(hashOf(page).get(key)));

async function type(page: Page, field: string, text: string) {
  await page.locator(field).click({ clickCount: 3 });
  await page.keyboard.type(text);
}

test("a typed window", async ({ page, view }) => {
  const address = await view(fixture("item"));
  const [{ duration_ns }] = cutraceJson("report", fixture("item")).processes;
  await type(page, "#from", "2");
  await page.keyboard.press("Tab");
  await page.keyboard.type("3\n", { delay: 200 });
  await expect(page.locator("#hint")).toHaveText("1.00 s");
  expect(spanOf(page)).toEqual([2e9, 3e9]);

  await type(page, "#from", "4,5 s\n");
  await expect.poll(() => spanOf(page)).toEqual([4.5e9, duration_ns]);
  await type(page, "#from", "99\n");
  await expect(page.locator("#from")).toHaveJSProperty(
    "validationMessage",
    "The run ends at 8.297808 s.",
  );

  await type(page, "#from", "7");
  await page.locator("#view-calls").click({ delay: 300 });
  await expect(page.locator("#calls")).toBeVisible();
  await type(page, "#to", "7.5");
  const [request] = await Promise.all([
    page.waitForRequest(/cut\?/),
    page.locator("#download").click(),
  ]);
  expect(request.url()).toContain("from=7000000000&to=7500000000");

  await show(page, address, "from=99000000000&to=100000000000");
  await expect(page.getByRole("alert")).toContainText("after the run's end");
  await expect(page.locator("canvas")).toHaveCount(0);
  await page.getByText("Show the whole run").click();
  await expect(page.locator("#findings")).toBeVisible();
});

test("a dragged window changes every panel, and the address restores it", async ({
  page,
  view,
}) => {
  const address = await view(fixture("cache"));
  await drag(page, "device-0", 0.3, 0.8);
  await page.keyboard.press("0");
  await expect(page.locator("#whole")).toBeDisabled();
  const [process] = cutraceJson("report", fixture("cache")).processes;
  const from = process.steps.slowest[1].at_ns;
  await page.goto(`${address}#view=calls&from=${from}&to=${from + 1e8}`);
  await page.locator("#calls-search").fill("memfree");
  await page.locator("#calls th", { hasText: "Count" }).getByRole("button").click();
  await page.reload();
  await expect(page.locator("#calls [aria-sort]")).toHaveText("Count");

  const slice = await (
    await page.request.get(`${address}window?from=${from}&to=${from + 1e8}`)
  ).json();
  const isInside = ({ start_ns }: { start_ns: number }) =>
    start_ns - process.start_ns >= slice.from_ns && start_ns - process.start_ns < slice.to_ns;
  const frees = cutraceJson("dump", "--name", "cuMemFree", fixture("cache")).calls.filter(isInside);
  expect(frees.length).toBeGreaterThan(20);
  expect((await rowsOf(page, "calls"))[0].Count).toBe(`${frees.length}`);
  await page.keyboard.press("3");
  await page.locator("#flame-window").click();
  const live = cutraceJson("leaks", "--at", `${slice.to_ns - 1}ns`, fixture("cache")).leaked_bytes;
  await expect.poll(() => boxSum(page, "flame", "All")).toBe(live);
  await page.keyboard.press("w");
  await expect(page.locator(".window")).toContainText("50.0 ms");
});

test("steps, phases and findings select their moments", async ({ page, view }) => {
  const trace = job("slow.pftrace");
  const address = await view(trace);
  const { findings, processes } = cutraceJson("report", trace);
  const spanIs = ({ at_ns, duration_ns }: Record<string, number>) =>
    expect.poll(() => spanOf(page)).toEqual([at_ns, at_ns + duration_ns]);
  await page.locator("#steps .legend .link").first().click();
  await spanIs(processes[0].steps.slowest[0]);

  const { steps } = await (await page.request.get(`${address}window`)).json();
  expect(steps.map(([number]: number[]) => number)).toEqual(
    Array.from({ length: 400 }, (_, i) => i + 1),
  );
  for (const [x, [, at_ns, duration_ns]] of [
    [0.01, steps[0]],
    [0.99, steps[399]],
  ]) {
    await show(page, address, "");
    const area = page.locator("#steps .u-over");
    await area.click({ position: { x: x * (await area.boundingBox())!.width, y: 20 } });
    await spanIs({ at_ns, duration_ns });
  }

  await show(page, address, "");
  await page.locator(".moments .link").first().click();
  await spanIs(findings[0].moments[0]);
  await expect(page.locator("#findings li").first()).toContainText(
    /A loop keeps waiting.* in this window/,
  );
  await show(page, address, "");
  await page.locator(".phases button").first().click();
  await expect(page.locator("#findings")).toContainText("None here");
});

test("work that runs while nothing is launched", async ({ page, view }) => {
  const address = await view(recorded("spike"));
  const calls = cutraceJson("dump", "--name", "cuLaunchKernel", recorded("spike")).calls;
  const from =
    calls[0].start_ns - cutraceJson("report", recorded("spike")).processes[0].start_ns + 3e8;
  await show(page, address, `view=kernels&from=${from}&to=${from + 1e8}`);
  const [row] = await rowsOf(page, "kernels");
  expect([row.Count, Math.round(Number(row["Ran here"]) / 1e7)]).toEqual(["0", 10]);
  await page.keyboard.press("2");
  expect(await boxSum(page, "device-time", "All")).toBe(Number(row["Ran here"]));
});

test("search", async ({ page, view }) => {
  await show(page, await view(job("slow.pftrace")), "view=kernels");
  for (const words of ["train.py:14", "102,400"]) {
    await page.locator("#kernels-search").fill(words);
    await expect(page.locator("#kernels tbody tr")).toHaveText([/Memcpy DtoH/]);
  }
  await page.locator("#kernels-search").fill("zebra");
  await expect(page.locator("#kernels")).toContainText('rows has "zebra"');
});

test("themes keep rows open, and keys work after the chooser", async ({ page, view }) => {
  await page.emulateMedia({ colorScheme: "dark" });
  await show(page, await view(fixture("item"), fixture("cache")), "view=calls");
  await expect(page.locator("html")).toHaveCSS("color-scheme", "dark");
  await page.locator("#calls summary").nth(1).click();
  await expect(page.locator("#calls .histogram")).toBeVisible();
  await page.keyboard.press("t");
  await expect(page.locator("#theme")).toHaveText("Dark");
  await expect(page.locator("#calls .histogram")).toBeVisible();
  await page.reload();
  await expect(page.locator("html")).toHaveCSS("color-scheme", "light");
  await page.locator("#process").focus();
  await page.locator("#process").selectOption({ index: 1 });
  await page.keyboard.press("4");
  await expect(page.locator("#kernels")).toBeVisible();
  expect(hashOf(page).get("process")).toBe("1");
});

test("narrow windows", async ({ page, view }) => {
  await page.setViewportSize({ width: 700, height: 768 });
  await view(job("slow.pftrace"));
  await expect(page.locator("#findings summary code").first()).toBeInViewport({ ratio: 1 });
  const address = await view(job("fault.pftrace"), job("hung"));
  for (const name of ["overview", "hotspots", "memory", "kernels", "calls", "ranks"]) {
    await show(page, address, `view=${name}`);
    expect(await page.evaluate("document.documentElement.scrollWidth"), name).toBe(700);
  }
  expect((await page.locator("#ranks canvas").first().boundingBox())!.width).toBeGreaterThan(150);
});
