// The selected window, and what can be done with it. It outlives the redraws, which would spoil
// what is being typed.
import type { Run, Span } from "./data";
import { h, messageOf } from "./dom";
import { baseName, duration, seconds } from "./format";
import { openInPerfetto } from "./perfetto";
import { get, type Source } from "./source";
import { type Context, select, State } from "./state";

const PUBLIC_PERFETTO = "https://ui.perfetto.dev";

/** Nanoseconds, from seconds as people type them: "2.5", "2,5" or "2.5 s". */
function typedTime({ value }: HTMLInputElement): number {
  return 1e9 * Number(value.replace(",", ".").replace(/s\s*$/, ""));
}

async function download(cut: string): Promise<void> {
  const href = URL.createObjectURL(await (await get(cut)).blob());
  h("a", { href, download: "window.pftrace" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function hintFor({ state, source, slice }: Context, span: Span): string {
  if (!state.span) return "Drag over a chart to select a window";
  const { from, to } = state.span;
  const [asked, shown] = [span.to - span.from, slice.to_ns - slice.from_ns];
  if (!source.cutAddress && Math.abs(from - span.from) + Math.abs(to - span.to) > shown / 100)
    return `${duration(shown)}: this file's nearest window to ${seconds(from)} to ${seconds(to)} s`;
  return (
    duration(asked) + (shown > 1.1 * asked ? `. The panels show ${duration(shown)} around it` : "")
  );
}

export class WindowBar {
  readonly element = h("div", { className: "window" });
  private readonly from = h("input", { id: "from", inputMode: "decimal", size: 9 });
  private readonly to = h("input", { id: "to", inputMode: "decimal", size: 9 });
  private readonly whole = h("button", { id: "whole", onclick: () => select(null) }, "Whole run");
  private readonly hint = h("span", { id: "hint", className: "quiet grow" });
  private readonly status = h("span", { id: "status", role: "status", className: "quiet" });
  private readonly command = h("code");
  private readonly edited = new Set<HTMLInputElement>();
  private context: Context | null = null;

  constructor(source: Source, run: Run) {
    for (const field of [this.from, this.to]) {
      field.oninput = () => {
        this.edited.add(field);
        for (const each of [this.from, this.to]) each.setCustomValidity("");
      };
      field.onkeydown = ({ key }) => {
        if (key === "Enter") this.apply(true);
      };
      field.onblur = ({ relatedTarget }) => {
        if (relatedTarget !== this.from && relatedTarget !== this.to) this.apply(false);
      };
    }
    const hint = h("span", { className: "quiet" }, "For Perfetto: ", this.command);
    this.element.append(
      h("label", {}, "From ", this.from, " s"),
      h("label", {}, "to ", this.to, " s"),
      this.whole,
      this.hint,
      source.cutAddress ? h("span", { className: "handover" }, ...this.handover(run)) : hint,
    );
  }

  /** Null hides it. */
  show(context: Context | null): void {
    this.context = context;
    this.element.hidden = !context;
    if (!context) return;
    const { state, source, slice, process } = context;
    const asked = source.cutAddress && state.span;
    const span = asked
      ? { from: asked.from, to: Math.min(asked.to, process.duration_ns) }
      : { from: slice.from_ns, to: slice.to_ns };
    for (const key of ["from", "to"] as const) {
      const field = this[key];
      if (this.edited.has(field) || field.value === seconds(span[key])) continue;
      field.value = seconds(span[key]);
      if (field === document.activeElement) field.select();
    }
    this.whole.disabled = !state.span;
    this.hint.textContent = this.hint.title = hintFor(context, span);
    this.command.textContent = `cutrace cut --from ${seconds(span.from)}s --to ${seconds(span.to)}s TRACE`;
  }

  private apply(mayComplain: boolean): void {
    if (!this.edited.size || !this.context) return;
    const whole = this.context.process.duration_ns;
    const from = typedTime(this.from);
    const isOpenEnded =
      !this.to.value.trim() || (!this.edited.has(this.to) && from >= typedTime(this.to));
    const to = isOpenEnded ? whole : Math.min(typedTime(this.to), whole);
    const isValid = from >= 0 && to > from;
    const advice =
      from >= whole
        ? `The run ends at ${seconds(whole)} s.`
        : "Give seconds, with the start before the end.";
    this.from.setCustomValidity(isValid ? "" : advice);
    if (isValid) {
      this.edited.clear();
      select({ from, to });
    } else if (mayComplain) {
      this.from.reportValidity();
    }
  }

  // The window is read at the click, which may come before the page has drawn it.
  private hand(done: string, act: (cut: string, title: string) => Promise<void>): void {
    if (!this.context) return;
    const { source, position, process } = this.context;
    const complaint = this.from.validationMessage;
    this.status.textContent = complaint || "Cutting the window…";
    if (complaint) return;
    act(source.cutAddress?.(position, new State().span) ?? "", baseName(process.path)).then(
      () => (this.status.textContent = done),
      (error: unknown) => (this.status.textContent = messageOf(error)),
    );
  }

  // The address is never taken from a link, which could then send the trace anywhere.
  private handover(run: Run): HTMLElement[] {
    const title = "Perfetto's address";
    const ui = h("input", { id: "perfetto-address", size: 22, ariaLabel: title, title });
    ui.value = sessionStorage.getItem("perfetto") ?? run.perfetto ?? PUBLIC_PERFETTO;
    ui.onchange = () => sessionStorage.setItem("perfetto", ui.value);
    const open = () =>
      this.hand("Sent to Perfetto.", (cut, name) => openInPerfetto(ui.value, cut, name));
    return [
      this.status,
      ui,
      h("button", { id: "perfetto", className: "primary", onclick: open }, "Open in Perfetto"),
      h("button", { id: "download", onclick: () => this.hand("", download) }, "Download"),
    ];
  }
}
