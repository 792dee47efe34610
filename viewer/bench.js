// Times `CUTRACE view TRACE` in a browser, from its start to a picture, and from a window to its own.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { argv, stdout } from "node:process";
import { chromium } from "@playwright/test";
import config from "./playwright.config.js";

const browser = await chromium.launch(config.use.launchOptions);
const page = await browser.newPage();
const began = Date.now();
const server = spawn(argv[2], ["view", "--no-open", argv[3]]);
try {
  await page.goto(String(await once(server.stdout, "data")).trim());
  await page.waitForSelector("canvas");
  const first_ms = Date.now() - began;
  const window_ms = await page.evaluate(`(async () => {
    const whole = 1e9 * document.getElementById("to").value;
    let slowest = 0;
    for (let i = 1; i <= 20; i++) {
      const [old, start] = [document.querySelector("canvas"), performance.now()];
      location.hash = "from=" + (whole * i) / 50 + "&to=" + whole;
      while ([old, null].includes(document.querySelector("canvas"))) await new Promise(requestAnimationFrame);
      slowest = Math.max(slowest, performance.now() - start);
    }
    return slowest;
  })()`);
  stdout.write(JSON.stringify({ first_ms, window_ms }));
} finally {
  server.kill();
  await browser.close();
}
