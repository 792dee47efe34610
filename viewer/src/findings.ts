import type { Finding, Report } from "./data";
import { badge, type Child, h, remark } from "./dom";
import { duration, percent, shortName } from "./format";
import { frameText } from "./stacks";

function place(finding: Finding): string {
  const [frame] = finding.stack;
  const range = finding.range ? `, in the range ${finding.range}` : "";
  return (frame ? frameText(frame) : shortName(finding.subject ?? "")) + range;
}

function suspectList({ suspects = [], certain }: Finding): Child {
  if (certain || !suspects.length) return null;
  const items = suspects.map(({ name, stack: [frame] }) =>
    h("li", {}, shortName(name), frame ? `, ${frameText(frame)}` : null),
  );
  return h("ol", { ariaLabel: "Suspects, likeliest first" }, ...items);
}

export function findingList(report: Report, findings = report.findings): HTMLElement {
  if (!findings.length) return remark("Nothing that cutrace knows of costs much time.");
  const total = report.processes.length;
  const items = findings.map((finding, i) =>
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
          finding.certain === false && badge("a guess"),
          h("code", { title: place(finding) }, place(finding)),
        ),
        h("p", {}, finding.evidence, finding.no_line && ` It has no line: ${finding.no_line}.`),
        suspectList(finding),
        h("p", {}, h("b", {}, "Fix: "), finding.remedy),
      ),
    ),
  );
  return h("ol", { className: "findings" }, ...items);
}
