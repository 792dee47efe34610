// Each view of traces from a real GPU shows the numbers that the CLI gives.
import { expect } from "@playwright/test";
import {
  boxSum,
  cutraceJson,
  expectNear,
  fixture,
  job,
  recorded,
  rowsOf,
  show,
  test,
} from "./harness";

type Named = { name: string; count: number; total_ns: number };
type Hotspot = Named & { backward_ns: number; idle_ns: number; stack: { line: number }[] };
const MIB = 2 ** 20;
const sum = <T>(rows: T[], of: (row: T) => number) => rows.reduce((all, row) => all + of(row), 0);

test("overview", async ({ page, view }) => {
  await view(fixture("item"));
  const { findings, processes } = cutraceJson("report", fixture("item"));
  await expect(page.locator("#findings strong")).toHaveText(
    findings.map((each: { title: string }) => each.title),
  );
  await expect(page.locator("#findings")).toContainText("train.py:33");
  await expect(page.locator("#findings p code")).toHaveText("if");
  await expect(page.locator("#findings")).not.toContainText("`");
  await expect(page.locator("#steps small")).toContainText(
    `${processes[0].steps.count} in the run`,
  );
  expect(
    (await rowsOf(page, "steps")).map((row) => Number(row["Slowest after the warm-up"])),
  ).toEqual(processes[0].steps.slowest.map((step: { duration_ns: number }) => step.duration_ns));
  const measured = (await rowsOf(page, "device-0")).map((row) => Number(row.Measured));
  expect(measured.filter(Boolean)).toEqual(
    Object.values(processes[0].devices[0].measured_ns).filter(Boolean),
  );
  await expect(page.locator("#device-0 .estimate").first()).toContainText("~");
  await expect(page.locator("#ending")).toHaveCount(0);
});

test("kernels and calls", async ({ page, view }) => {
  await view(fixture("item"));
  const report = cutraceJson("report", fixture("item"));
  await page.keyboard.press("4");
  const work = [...report.kernels, ...report.copies, ...report.other_work];
  work.sort((a, b) => b.total_ns - a.total_ns);
  const shown = await rowsOf(page, "kernels");
  expect(shown.map((row) => [row.Count, row.Median, row.p99].map(Number))).toEqual(
    work.map((row) => [row.count, row.median_ns ?? 0, row.p99_ns ?? 0]),
  );
  shown.forEach((row, i) => {
    expectNear(row.Total, work[i].total_ns, 2);
    expectNear(row.Bound, work[i].error_ns ?? -1, 2);
  });
  await expect(page.locator("#kernels .estimate").first()).toHaveCSS("font-style", "italic");
  await page.locator("#kernels .text summary").first().click();
  await expect(page.locator("#kernels .histogram span").first()).toHaveText(/^≥ [\d.]+ [nµm]s$/);
  const bars = await page.locator("#kernels .histogram b").allTextContents();
  expect(sum(bars, Number)).toBe(report.kernels[0].timed);

  await page.keyboard.press("5");
  const calls = (await rowsOf(page, "calls")).map((row) => `${row.Call} ${row.Count} ${row.Total}`);
  expect(calls.sort()).toEqual(
    report.calls.map((row: Named) => `${row.name} ${row.count} ${row.total_ns}`).sort(),
  );
  const failed = sum(await rowsOf(page, "errors"), (row) => Number(row.Count));
  expect(failed).toBe(sum(report.errors, (row: Named) => row.count));
  await page.locator("#errors summary", { hasText: "train.py" }).first().click();
  await expect(page.locator("#errors details[open]")).toContainText("/tmp/app/train.py");
});

test("hotspots, for the whole run and for a window", async ({ page, view }) => {
  const trace = job("slow.pftrace");
  const address = await view("--source-dir", "../docs", trace);
  const { from_ns, to_ns } = await (
    await page.request.get(`${address}window?from=6000000000&to=7000000000`)
  ).json();
  for (const hash of ["", `&from=${from_ns}&to=${to_ns}`]) {
    const window = hash ? ["--from", `${from_ns}ns`, "--to", `${to_ns}ns`] : [];
    const rows = (by: string): Hotspot[] =>
      cutraceJson("hotspots", "--by", by, ...window, trace).rows;
    await show(page, address, `view=hotspots${hash}`);
    const lines = rows("line");
    const forward = lines.find((row) => row.stack[0].line === 9)!;
    expectNear(
      await boxSum(page, "device-time", "All"),
      sum(lines, (row) => row.total_ns),
    );
    expectNear(await boxSum(page, "device-time", "train.py:9 "), forward.total_ns);
    expectNear(
      await boxSum(page, "device-time", "backward"),
      sum(lines, (row) => row.backward_ns),
    );
    expectNear(await boxSum(page, "idle-time", "train.py:9 "), forward.idle_ns);
    const listed = (await rowsOf(page, "source")).find((row) => row.Line === "9")!;
    expectNear(listed.Device, forward.total_ns);
    expectNear(listed.Idle, forward.idle_ns);
    for (const [by, name] of [
      ["layer", "Linear"],
      ["operator", "aten::addmm"],
    ]) {
      await show(page, address, `view=hotspots&by=${by}${hash}`);
      const named = rows(by).filter((row) => row.name === name);
      expect(named.length).toBeGreaterThan(0);
      expectNear(
        await boxSum(page, "device-time", name),
        sum(named, (row) => row.total_ns),
      );
    }
  }
  await page.locator("#by-line").click();
  await page.locator("#device-time g.frame", { hasText: "train.py:9 " }).click();
  await expect(page.locator("#source [aria-current]")).toContainText("scores = model(");
  await page.locator("#against-run").click();
  await expect(page.locator("#device-time title").first()).toContainText("against");
});

test("a graph is opened up, and its kernels lead to their lines", async ({ page, view }) => {
  const trace = job("decoding.pftrace");
  await view("--source-dir", "..", trace);
  await page.keyboard.press("2");
  const { total_ns } = cutraceJson("hotspots", trace);
  expectNear(await boxSum(page, "device-time", "All"), total_ns);
  expect(await boxSum(page, "device-time", "in a graph")).toBeGreaterThan(0.9 * total_ns);
  await page.keyboard.press("4");
  expect((await rowsOf(page, "kernels")).filter((row) => !row["Launched at"])).toEqual([]);
  await page.locator("#kernels tr", { hasText: "sdpa" }).getByText("models.py:24").click();
  await expect(page.locator("#source [aria-current]")).toContainText("24");
});

test("memory", async ({ page, view }) => {
  await view(fixture("cache"));
  await page.locator("#view-memory").click();
  expect(await boxSum(page, "flame", "All")).toBe(
    cutraceJson("leaks", "--peak", fixture("cache")).leaked_bytes,
  );
  const leaks = cutraceJson("leaks", fixture("cache"));
  await page.locator("#flame-end").click();
  await expect.poll(() => boxSum(page, "flame", "All")).toBe(leaks.leaked_bytes);
  await page.locator("#frames-all").click();
  await expect(page.locator(".flame")).toContainText(/\d MiB train\.py/);
  await expect(page.locator(".flame")).toContainText("at::");
  const counted = leaks.leaks.filter((row: { counted: boolean }) => row.counted);
  expect((await rowsOf(page, "leaks")).map((row) => Number(row.Bytes))).toEqual(
    counted.map((row: { bytes: number }) => row.bytes),
  );
});

test("tensors and their pool count once", async ({ page, view }) => {
  const trace = job("slow.pftrace");
  await show(page, await view(trace), "view=memory&flame=end");
  const leaks = cutraceJson("leaks", trace);
  expect(await boxSum(page, "flame", "All")).toBe(leaks.leaked_bytes);
  const free = await boxSum(page, "flame", "free in the framework's pool");
  const rows = await rowsOf(page, "leaks");
  expect(free + sum(rows, (row) => Number(row.Bytes))).toBe(leaks.leaked_bytes);
  expect([rows[0].Note, rows[0]["Allocated at"]]).toEqual(["growing", "train_step (train.py:9)"]);
  expectNear(
    (await rowsOf(page, "growth"))[0]["Each second"],
    leaks.growth[0].bytes_per_second,
    1e4,
  );
});

test("a spike, two devices, growing handles and a lack of memory", async ({ page, view }) => {
  await view(recorded("spike"));
  const highest = async (device: number) =>
    Number((await rowsOf(page, `memory-${device}`))[0].Highest);
  expect([await highest(0), await highest(1)]).toEqual([510 * MIB, 6 * MIB]);
  await show(page, await view(recorded("growth")), "view=memory");
  expect((await rowsOf(page, "growth")).map((row) => row.Kind)).toContain("event");
  await show(page, await view(job("fragments.pftrace")), "view=memory");
  await expect(page.locator("#incidents")).toContainText(/Out of memory .* It is fragmentation/);
});

test("a lone segment", async ({ page, view }) => {
  const address = await view(fixture("segment"));
  const [{ duration_ns }] = cutraceJson("report", fixture("segment")).processes;
  await show(page, address, `view=memory&flame=growth&from=${duration_ns - 1e8}&to=${duration_ns}`);
  await expect(page.locator(".flame")).toContainText("torch_job.py:18 forward");
  await expect(page.locator("#memory-0 .legend")).toContainText("torch_job.py:18");
  await show(page, address, "view=memory&from=0&to=1000000000");
  await expect(page.locator("#memory")).toContainText("before the trace begins");
});

test("ranks that are healthy, hung, slow, or many", async ({ page, view }) => {
  await show(page, await view(job("ranks")), "view=ranks");
  const [{ operations }] = cutraceJson("report", job("ranks")).communicators;
  const counts = (await rowsOf(page, "communicators")).map(
    (row) => `${row.Operation} ${row.Count}`,
  );
  expect(counts).toEqual(
    expect.arrayContaining(operations.map((each: Named) => `${each.name} ${each.count}`)),
  );
  await expect(page.locator("#ending, #waits, .marked")).toHaveCount(0);

  await show(page, await view(job("hung")), "view=ranks");
  await expect(page.locator("#waits")).toContainText("Rank 3 has not run it");
  const rows = await rowsOf(page, "ranks");
  expect(rows.map((row) => row["Waits for"])).toEqual(["rank 3", "rank 3", "rank 3", ""]);
  cutraceJson("hang", job("hung")).processes.forEach(
    (process: { in_flight: { age_ns: number }[] }, i: number) =>
      expect(Number(rows[i]["Blocked for"])).toBe(process.in_flight[0]?.age_ns ?? 0),
  );
  await expect(page.locator(".marked")).toHaveText(/^Rank 3 .*Odd one out/);
  await page.locator("#ranks tbody canvas").nth(1).click();
  await expect(page.locator("#process option:checked")).toContainText("Rank 1");

  await show(page, await view(recorded("straggler")), "view=ranks");
  const [slow] = cutraceJson("report", recorded("straggler")).stragglers;
  await expect(page.locator(".marked").first()).toContainText(
    new RegExp(`Rank ${slow.rank} .*Straggler`),
  );

  await show(page, await view(recorded("many")), "view=ranks");
  await expect(page.locator("#ranks tbody tr").first()).toContainText(/^Rank 37 .*Odd one out/);
  await page.locator(".all-ranks").click({ position: { x: 9, y: 258 } });
  await expect(page.locator("#process option:checked")).toContainText("Rank 39");
});

for (const name of ["fault.pftrace", "fragments.pftrace", "fork", "hung"]) {
  test(`how ${name} ended comes first`, async ({ page, view }) => {
    const address = await view(job(name));
    const [{ title, evidence, stack, suspects = [] }] = cutraceJson("report", job(name)).findings;
    await expect(page.locator("#ending p").first()).toBeInViewport();
    await expect(page.locator("#ending p").first()).toContainText(evidence.replaceAll("`", ""));
    await expect(page.locator("#ending details li")).toHaveCount(suspects.length);
    await show(page, address, "view=kernels&process=1");
    await expect(page.locator("main section").first()).toContainText(title);
    await page.locator("#ending summary .link").first().click();
    await expect(page.locator("#source [aria-current] .quiet")).toHaveText(`${stack[0].line}`);
    await expect(page.locator("#source [aria-current]")).toBeInViewport();
  });
}

test("diff", async ({ page, view }) => {
  const traces = [fixture("item"), fixture("healthy")];
  await view("--diff", ...traces);
  const { headline, run, kernels, length_b } = cutraceJson("diff", ...traces);
  await expect(page.locator("#headline h2")).toHaveText(headline);
  await expect(page.locator("#headline")).toContainText(`B has ${length_b}`);
  const [step] = await rowsOf(page, "diff-run");
  expect([step.A, step.B].map(Number)).toEqual([run[0].a, run[0].b]);
  const changed = kernels.filter((row: { verdict: string }) => row.verdict !== "same");
  await expect(page.locator("#diff-kernels small")).toContainText(
    `${changed.length} of ${kernels.length} changed`,
  );
  const calls = async (id: string) => (await rowsOf(page, id)).map((row) => row.What);
  expect(await calls("diff-calls")).not.toContain("cuInit");
  expect(await calls("diff-calls-start-up")).toContain("cuInit");
  await expect(page.locator("#side-A")).toContainText("A loop keeps waiting");
  await expect(page.locator("#side-B")).not.toContainText("A loop keeps waiting");

  await show(page, await view("--diff", job("slow.pftrace"), job("fixed.pftrace")), "by=operator");
  await page.getByText("See it as a flame graph").click();
  await expect(page.locator("#device-time")).toContainText("−67.0 ms aten::_local_scalar_dense");
});
