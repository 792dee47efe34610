// Hands a trace to a Perfetto UI in another tab, which never sends it anywhere.
import { get } from "./source";

const PATIENCE_MS = 60_000;

function waitUntilReady(tab: Window, origin: string): Promise<void> {
  return new Promise((resolve, reject) => {
    const began = Date.now();
    const stop = new AbortController();
    const timer = setInterval(() => {
      if (tab.closed || Date.now() - began > PATIENCE_MS) {
        stop.abort();
        reject(new Error("Perfetto did not answer. Without the internet, use Download."));
      } else {
        tab.postMessage("PING", "*");
      }
    }, 100);
    stop.signal.onabort = () => clearInterval(timer);
    const hear = (event: MessageEvent) => {
      if (event.source !== tab || event.origin !== origin || event.data !== "PONG") return;
      stop.abort();
      resolve();
    };
    addEventListener("message", hear, { signal: stop.signal });
  });
}

export async function openInPerfetto(ui: string, cut: string, title: string): Promise<void> {
  if (!/^https?:\/\//.test(ui))
    throw new Error("Perfetto's address must start with http:// or https://");
  const { origin } = new URL(ui);
  // A browser allows a new tab only during the click, so it comes before the cut.
  const tab = window.open(ui);
  if (!tab) throw new Error("The browser blocked the new tab. Allow pop-ups for this page.");
  const [buffer] = await Promise.all([
    get(cut).then((answer) => answer.arrayBuffer()),
    waitUntilReady(tab, origin),
  ]);
  tab.postMessage({ perfetto: { buffer, title, fileName: "window.pftrace" } }, origin);
}
