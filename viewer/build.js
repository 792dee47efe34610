// Bundles the viewer into one page, which may run its own script and no other.
import { createHash } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const { outputFiles } = await build({
  entryPoints: ["src/main.ts"],
  bundle: true,
  minify: true,
  write: false,
  outdir: "unused",
});
const part = (ending) => outputFiles.find((file) => file.path.endsWith(ending)).text;
const hash = createHash("sha256").update(part(".js")).digest("base64");
const policy = `default-src 'none'; script-src 'sha256-${hash}'; style-src 'unsafe-inline'; img-src data:; connect-src 'self'`;

mkdirSync("../build/viewer", { recursive: true });
writeFileSync(
  "../build/viewer/page.html",
  `<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<title>cutrace</title><link rel="icon" href="data:,"><style>${part(".css")}</style>
<body><!--data--><script>${part(".js")}</script></body></html>
`,
);
