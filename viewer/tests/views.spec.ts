// Each view of traces from a real GPU shows the numbers that the CLI gives.
import { expect, type Page } from "@playwright/test";
import { cutraceJson, drag, fixture, recorded, rowsOf, test } from "./harness";

type Named = { name: string; count: number; total_ns: number };

const flameTotal = (page: Page) => page.locator(".flame title").first();
const mebibytes = (bytes: number) => `All: ${Math.round(bytes / 2 ** 20)} MiB`;

test("overview", async ({ page, view }) => {
  await view(fixture("item"));
  const { findings, processes } = cutraceJson("report", fixture("item"));
  await expect(page.locator("#findings strong")).toHaveText(
    findings.map((each: { title: string }) => each.title),
  );
  await expect(page.locator("#findings")).toContainText("train.py:33");
  await expect(page.locator("#steps .legend td").first()).toHaveText(`${processes[0].steps.count}`);
  const measured = await page.$$eval("#device-0 .legend td[title]", (cells) =>
    cells.map((cell) => Number(cell.getAttribute("title"))),
  );
  expect(measured.filter(Boolean)).toEqual(
    Object.values(processes[0].devices[0].measured_ns).filter(Boolean),
  );
  await expect(page.locator("#device-0 .estimate").first()).toContainText("~");
  await expect(page.locator("canvas")).toHaveCount(3);
});

test("kernels and calls", async ({ page, view }) => {
  await view(fixture("item"));
  const report = cutraceJson("report", fixture("item"));
  await page.keyboard.press("3");
  const work: Named[] = [...report.kernels, ...report.copies, ...report.other_work];
  work.sort((a, b) => b.total_ns - a.total_ns);
  const shown = await rowsOf(page, "kernels");
  expect(shown.map((row) => Number(row[2]))).toEqual(work.map((row) => row.count));
  shown.forEach((row, i) => expect(Math.abs(Number(row[0]) - work[i].total_ns)).toBeLessThan(3));
  await expect(page.locator("#kernels .estimate").first()).toHaveCSS("font-style", "italic");
  await page.locator("#kernels summary").first().click();
  const bars = await page
    .locator("#kernels details .histogram div span:first-child")
    .allTextContents();
  expect(bars.reduce((sum, text) => sum + Number(text), 0)).toBe(report.kernels[0].timed);

  await page.keyboard.press("4");
  const calls = (await rowsOf(page, "calls")).map((row) => `${row[5]} ${row[2]} ${row[0]}`);
  expect(calls.sort()).toEqual(
    report.calls.map((row: Named) => `${row.name} ${row.count} ${row.total_ns}`).sort(),
  );
  const failed = (await rowsOf(page, "errors")).reduce((sum, row) => sum + Number(row[0]), 0);
  expect(failed).toBe(report.errors.reduce((sum: number, row: Named) => sum + row.count, 0));
  await page.locator("#errors summary", { hasText: "train.py" }).first().click();
  await expect(page.locator("#errors details[open]")).toContainText("/tmp/app/train.py");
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
  expect((await rowsOf(page, "calls"))[0].slice(2, 3)).toEqual([`${frees.length}`]);
  await page.keyboard.press("2");
  await page.locator("#flame-window").click();
  const live = cutraceJson("leaks", "--at", `${slice.to_ns - 1}ns`, fixture("cache")).leaked_bytes;
  await expect(flameTotal(page)).toHaveText(mebibytes(live));
  await page.keyboard.press("w");
  await expect(page.locator(".window")).toContainText("50.0 ms");
});

test("memory", async ({ page, view }) => {
  await view(fixture("cache"));
  await page.locator("#view-memory").click();
  await expect(flameTotal(page)).toHaveText(
    mebibytes(cutraceJson("leaks", "--peak", fixture("cache")).leaked_bytes),
  );
  const leaks = cutraceJson("leaks", fixture("cache"));
  await page.locator("#flame-end").click();
  await expect(flameTotal(page)).toHaveText(mebibytes(leaks.leaked_bytes));
  await page.locator("#frames-all").click();
  await expect(page.locator(".flame")).toContainText("train.py");
  await expect(page.locator(".flame")).toContainText("at::");
  const counted = leaks.leaks.filter((row: { counted: boolean }) => row.counted);
  expect((await rowsOf(page, "leaks")).map((row) => Number(row[0]))).toEqual(
    counted.map((row: { bytes: number }) => row.bytes),
  );
});

test("growth inside PyTorch's cache", async ({ page, view }) => {
  const address = await view(fixture("segment"));
  const [{ duration_ns }] = cutraceJson("report", fixture("segment")).processes;
  await page.goto(
    `${address}#view=memory&flame=growth&from=${duration_ns - 1e8}&to=${duration_ns}`,
  );
  await expect(page.locator(".flame")).toContainText("torch_job.py:18 forward");
  await expect(page.locator("#memory .legend")).toContainText("torch_job.py:18");
});

test("ranks", async ({ page, view }) => {
  await view(fixture("item"), fixture("loader"), fixture("cache"));
  await page.keyboard.press("5");
  await expect(page.locator(".strip canvas")).toHaveCount(3);
  await page.getByRole("button", { name: "loader" }).click();
  await expect(page.locator("header code")).toContainText("train.py loader");

  await view(recorded("straggler"));
  await page.keyboard.press("5");
  const [slow] = cutraceJson("report", recorded("straggler")).stragglers;
  await expect(page.locator(".marked").first()).toContainText(
    new RegExp(`Rank ${slow.rank} .*Straggler`),
  );
  await view(recorded("stuck"));
  await page.keyboard.press("5");
  await expect(page.locator(".marked", { hasText: "Odd one out" })).toHaveText(/^Rank 1 /);
});

test("how a job ended comes first", async ({ page, view }) => {
  await view(recorded("fault"));
  const [{ suspects }] = cutraceJson("report", recorded("fault")).findings;
  await expect(page.locator("main section").first()).toHaveAttribute("id", "ending");
  await expect(page.locator("#ending summary")).toContainText("faulted on the devicea guess");
  await expect(page.locator("#ending details li")).toHaveCount(suspects.length);
  await expect(page.locator("#ending details li").first()).toContainText("faulty_own");
});

test("diff", async ({ page, view }) => {
  await view("--diff", fixture("item"), fixture("healthy"));
  await page.keyboard.press("6");
  const [step] = cutraceJson("diff", fixture("item"), fixture("healthy")).run;
  expect((await rowsOf(page, "diff-run"))[0].slice(0, 2)).toEqual([`${step.a}`, `${step.b}`]);
  await expect(page.locator("#side-A")).toContainText("A loop keeps waiting");
  await expect(page.locator("#side-B")).toContainText("Matrix products run in fp32");
  await expect(page.locator("#side-B")).not.toContainText("A loop keeps waiting");
});

test("themes", async ({ page, view }) => {
  await page.emulateMedia({ colorScheme: "dark" });
  await view(fixture("mistakes"));
  await expect(page.locator("html")).toHaveCSS("color-scheme", "dark");
  await page.keyboard.press("t");
  await expect(page.locator("html")).toHaveCSS("color-scheme", "light");
  await page.reload();
  await expect(page.locator("html")).toHaveAttribute("data-theme", "light");
});
