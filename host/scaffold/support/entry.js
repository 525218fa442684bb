// The module that is built. It gets an import of `policy` above, and an export for each hook below.
// The bindings can pass on only a thrown string, and would lose the message of an Error.
import { withSourcePlaces } from "./places.mjs";

function describe(error) {
  const frames = String(error?.stack ?? "").split("\n");
  const own = frames.filter((frame) => frame && !/entry\.js|initializer\.js/.test(frame));
  return [String(error), ...own.map(withSourcePlaces)].join(", in ");
}

function guard(name) {
  const hook = policy[name];
  if (!hook) throw new Error(`world.wit exports \`${name}\`, so policy.js must export it too`);
  return new Proxy(
    {},
    {
      get(_, key) {
        if (typeof hook[key] !== "function") return hook[key];
        return (...values) => {
          try {
            return hook[key](...values);
          } catch (error) {
            throw describe(error);
          }
        };
      },
    },
  );
}

export const plugin = guard("plugin");
