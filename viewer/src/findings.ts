import type { Finding, Line, Report, Run } from "./data";
import { badge, type Child, disclosure, h, link, panel, prose, remark } from "./dom";
import { duration, percent, processName, seconds, shortName } from "./format";
import { frameText } from "./stacks";
import { type Context, openLine, selectMoment, State } from "./state";

interface List {
  id: string;
  report: Report;
  findings: Finding[];
  /** Those of the run that is compared with lead nowhere. */
  hasLinks?: boolean;
  isClosed?: boolean;
  /** By rule, the time that it claims of a window. */
  claims?: Partial<Record<string, number>>;
}

function placeOf(list: List, { process }: Finding, frame: Line): HTMLElement {
  const text = frameText(frame, true);
  const follow = () => {
    const isElsewhere = new State().position(list.report) !== process;
    openLine(frame, { process, ...(isElsewhere && { from: null, to: null }) });
  };
  return h(
    "code",
    { title: frameText(frame) },
    list.hasLinks && frame.line ? link(text, follow) : text,
  );
}

function summary(list: List, finding: Finding): Child[] {
  const { title, cost_ns, share, share_of, stack, subject, range } = finding;
  const total = list.report.processes.length;
  const claim = list.claims?.[finding.rule];
  const owner = list.report.processes[finding.process];
  const isOfOne = finding.processes === 1 && owner;
  return [
    h("strong", {}, title),
    Boolean(claim) && badge(`${duration(claim ?? 0)} in this window`, "bad"),
    cost_ns > 0 &&
      badge(`${duration(cost_ns)}, ${percent(share)} of ${share_of}`, claim ? "" : "bad"),
    total > 1 && badge(isOfOne ? processName(owner) : `${finding.processes} of ${total} processes`),
    finding.certain === false && badge("a guess"),
    stack[0] ? placeOf(list, finding, stack[0]) : h("code", {}, shortName(subject ?? "")),
    range && h("span", { className: "quiet" }, `in the range ${range}`),
  ];
}

function explanation(list: List, finding: Finding): Child[] {
  const { evidence, no_line, suspects = [], certain, moments, process } = finding;
  const items = suspects.map(({ name, stack: [frame] }) =>
    h("li", {}, `${shortName(name)} `, frame ? placeOf(list, finding, frame) : null),
  );
  const links = moments.map((moment) =>
    link(
      `at ${seconds(moment.at_ns)} s` +
        (moment.duration_ns > 1 ? ` for ${duration(moment.duration_ns)}` : ""),
      () => selectMoment(moment, { process, view: "overview" }),
    ),
  );
  return [
    h("p", {}, ...prose(evidence), no_line && ` It has no line: ${no_line}.`),
    !certain && items.length > 0 && h("ol", { ariaLabel: "Suspects, likeliest first" }, ...items),
    h("p", {}, h("b", {}, "Fix: "), ...prose(finding.remedy)),
    Boolean(list.hasLinks && links.length) &&
      h("p", { className: "moments" }, h("b", {}, "When:"), ...links),
  ];
}

export function findingList(
  list: List,
  ifEmpty = "Nothing that cutrace knows of costs much time.",
): HTMLElement {
  if (!list.findings.length) return remark(ifEmpty);
  const items = list.findings.map((finding, i) => {
    const key = `${list.id} ${finding.rule}`;
    const content = () => explanation(list, finding);
    return h("li", {}, disclosure(key, summary(list, finding), content, !i && !list.isClosed));
  });
  return h("ol", { className: "findings" }, ...items);
}

export function findingsPanel({
  state,
  run: { report },
  position,
  names,
  slice,
}: Context): HTMLElement {
  const findings = report.findings.filter((finding) => !finding.ending);
  const list = { id: "findings", report, findings, hasLinks: true };
  if (!state.span)
    return panel(
      "findings",
      "Findings",
      "For the steady state, costliest first",
      findingList(list),
    );
  const here = names.findings
    .filter(({ rule }) => findings.some((finding) => finding.rule === rule))
    .map((finding) => ({
      ...finding,
      process: position,
      moments: finding.moments.filter(
        ({ at_ns, duration_ns }) => at_ns < slice.to_ns && at_ns + duration_ns > slice.from_ns,
      ),
    }))
    .filter(({ rule, moments }) => rule in slice.findings || moments.length)
    .sort((a, b) => (slice.findings[b.rule] ?? 0) - (slice.findings[a.rule] ?? 0));
  return panel(
    "findings",
    "Findings",
    `${here.length} of the run's ${findings.length} have moments in this window`,
    findingList({ ...list, findings: here, claims: slice.findings }, "None here."),
  );
}

const UNFINISHED = {
  recovered: "did not exit normally. The last calls were recovered",
  cut: "did not exit normally, or the trace is cut short. The last calls are missing",
  running: "had not ended when the trace was read",
};

/** Nothing, if every process exited with no fatal error. */
export function endingBanner({ report }: Run, isClosed: boolean): HTMLElement[] {
  const findings = report.findings.filter((finding) => finding.ending);
  const notes = Object.entries(UNFINISHED).flatMap(([ending, words]) => {
    const [first, ...rest] = report.processes.filter((process) => process.ending === ending);
    if (!first) return [];
    return h(
      "p",
      {},
      `${processName(first)}${rest.length ? ` and ${rest.length} more` : ""} ${words}.`,
    );
  });
  if (!findings.length && !notes.length) return [];
  const id = isClosed ? "closed ending" : "ending";
  const list =
    findings.length > 0 && findingList({ id, report, findings, hasLinks: true, isClosed });
  return [panel("ending", "How it ended", "", list, ...notes)];
}
