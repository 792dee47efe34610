import { env } from "node:process";

export default {
  testDir: "tests",
  outputDir: "../build/viewer/results",
  timeout: 180_000,
  expect: { timeout: 30_000 },
  workers: 1,
  use: {
    viewport: { width: 1366, height: 768 },
    launchOptions: {
      executablePath: env.CHROMIUM ?? "/usr/bin/chromium",
      // The pages may reach nothing but the tests' own servers.
      args: ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
    },
  },
};
