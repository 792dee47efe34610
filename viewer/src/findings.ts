import type { Finding, Report } from "./data";
import { badge, h, remark } from "./dom";
import { duration, percent, shortName } from "./format";
import { frameText } from "./stacks";

function place(finding: Finding): string {
  const [frame] = finding.stack;
  const range = finding.range ? `, in the range ${finding.range}` : "";
  return (frame ? frameText(frame) : shortName(finding.subject ?? "")) + range;
}

export function findingList(report: Report): HTMLElement {
  if (!report.findings.length) return remark("Nothing that cutrace knows of costs much time.");
  const total = report.processes.length;
  const items = report.findings.map((finding, i) =>
    h(
      "li",
      {},
      h(
        "details",
        { open: i === 0 },
        h(
          "summary",
          {},
          h("strong", {}, finding.title),
          finding.cost_ns > 0 &&
            badge(
              `${duration(finding.cost_ns)}, ${percent(finding.share)} of ${finding.share_of}`,
              "bad",
            ),
          total > 1 && badge(`${finding.processes} of ${total} processes`),
          h("code", { title: place(finding) }, place(finding)),
        ),
        h("p", {}, finding.evidence, finding.no_line && ` It has no line: ${finding.no_line}.`),
        h("p", {}, h("b", {}, "Fix: "), finding.remedy),
      ),
    ),
  );
  return h("ol", { className: "findings" }, ...items);
}
