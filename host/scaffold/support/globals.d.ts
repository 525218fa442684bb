// What the engine has beyond the language. TypeScript's own declarations of these come with timers
// and the network, which a policy cannot use.

/** Writes to the host's log. */
declare const console: Record<
  "debug" | "log" | "info" | "warn" | "error",
  (...values: unknown[]) => void
>;

declare class TextEncoder {
  encode(text: string): Uint8Array;
}

declare class TextDecoder {
  decode(bytes: Uint8Array): string;
}

declare function structuredClone<Value>(value: Value): Value;
