// Bundles the viewer into one page, which may run its own script and no other.
import { createHash } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const { outputFiles, metafile } = await build({
  entryPoints: ["src/main.ts"],
  bundle: true,
  minify: true,
  write: false,
  metafile: true,
  outdir: "unused",
});
const part = (ending) => outputFiles.find((file) => file.path.endsWith(ending)).text;
const hash = createHash("sha256").update(part(".js")).digest("base64");
const policy = `default-src 'none'; script-src 'sha256-${hash}'; style-src 'unsafe-inline'; img-src data:; connect-src 'self'`;

const bundled = Object.keys(metafile.inputs).flatMap(
  (path) => /^node_modules\/[^/]+/.exec(path) ?? [],
);
const licences = [...new Set(bundled)]
  .sort()
  .map((folder) => {
    const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
    return `${folder.replace("node_modules/", "")}\n\n${readFileSync(`${folder}/${file}`, "utf8")}`;
  })
  .join("\n\n");

mkdirSync("../build/viewer", { recursive: true });
writeFileSync("../build/viewer/licenses.txt", licences);
writeFileSync(
  "../build/viewer/page.html",
  `<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<title>cutrace</title><link rel="icon" href="data:,"><style>${part(".css")}</style>
<body><!--data--><script>${part(".js")}</script></body>
<!--
${licences}
--></html>
`,
);
