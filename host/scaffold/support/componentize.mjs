// Runs in a project, to build its policy.js. ComponentizeJS has a command of its own, but that
// fails to read WIT from a path.
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

const [library, entry, world, output] = process.argv.slice(2);
try {
  const { componentize } = await import(pathToFileURL(join(library, "src/componentize.js")));
  const { component } = await componentize({
    sourcePath: entry,
    witWorld: await readFile(world, "utf8"),
    disableFeatures: ["http", "fetch-event"],
  });
  await writeFile(output, component);
} catch (error) {
  // The stack would be that of the tool, not of the policy.
  console.error(error.message ?? error);
  process.exitCode = 1;
}
