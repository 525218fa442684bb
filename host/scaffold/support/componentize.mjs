// Runs in a project, to build the entry.js beside this file. ComponentizeJS has a command of its
// own, but that fails to read WIT from a path.
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { SourceMap } from "node:module";
import { basename, dirname, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

const beside = (...path) => join(dirname(fileURLToPath(import.meta.url)), ...path);

// The engine reads no source maps. So each emitted line gets a list of spans, each of which is the
// column that it starts at, from 0, and its line and column in the source, from 1.
function mapOf(file) {
  const payload = JSON.parse(readFileSync(beside("emitted", `${file}.map`), "utf8"));
  const map = new SourceMap(payload);
  const text = readFileSync(beside("emitted", file), "utf8");
  const lines = text.split("\n").map(({ length }, line) => {
    const spans = [];
    for (let column = 0; column < length; column++) {
      const entry = map.findEntry(line, column);
      if (entry.generatedLine === line && entry.generatedColumn === column) {
        spans.push([column, entry.originalLine + 1, entry.originalColumn + 1]);
      }
    }
    return spans;
  });
  return { source: join(dirname(file), basename(payload.sources[0])), lines };
}

// The engine passes an argument or a result of 64 bits only as unsigned, and one of 32 only as signed.
// The bindings assume otherwise, so a time before 0, such as a week ago in a replay, would abort it.
function withSignsMended(bindings) {
  return bindings
    .replace("BigInt.asIntN(64, converted)", "BigInt.asUintN(64, converted)")
    .replace("return val >>> 0;", "return val | 0;")
    .replace(/(?<=submitted: )arg\d+|(?<=ret = )\S+\$(now|origin)\(\)/g, "BigInt.asIntN(64, $&)");
}

const emitted = existsSync(beside("emitted"))
  ? readdirSync(beside("emitted"), { recursive: true })
  : [];
const mapped = emitted
  .filter((file) => file.endsWith(".map"))
  .map((file) => file.replace(/\.map$/, ""));
const maps = Object.fromEntries(mapped.map((file) => [file, mapOf(file)]));
writeFileSync(beside("maps.mjs"), `export const maps = ${JSON.stringify(maps)};`);
const { withSourcePlaces } = await import("./places.mjs");

try {
  const load = (path) => import(pathToFileURL(join(process.argv[2], path)));
  const { componentize } = await load("src/componentize.js");
  const { splicer } = await load("lib/spidermonkey-embedding-splicer.js");
  const { spliceBindings } = splicer;
  splicer.spliceBindings = (...values) => {
    const spliced = spliceBindings(...values);
    return { ...spliced, jsBindings: withSignsMended(spliced.jsBindings) };
  };
  const { component } = await componentize({
    sourcePath: beside("entry.js"),
    witWorld: readFileSync(beside("world.wit"), "utf8"),
    disableFeatures: ["http", "fetch-event"],
  });
  writeFileSync(beside("plugin.wasm"), component);
} catch (error) {
  // The stack would be that of the tool, not of the policy.
  console.error(withSourcePlaces(String(error.message ?? error)));
  process.exitCode = 1;
}
