// Patches Vitest's createReporters as it is loaded, so that it returns our reporter too. No file is changed.
const ADDITION = `
createReporters = ((create) => async (...values) => {
  const ours = globalThis[Symbol.for("untilgreen.reporter")];
  return [...(await create(...values)), ...(ours ? [ours()] : [])];
})(createReporters);`;

export async function load(url, context, next) {
  return withOurReporter(url, await next(url, context));
}

export function withOurReporter(url, loaded) {
  if (loaded.format !== "module" || !url.includes("/vitest/dist/")) return loaded;
  const source = Buffer.from(loaded.source).toString();
  return /^(async )?function createReporters\(/m.test(source) ? { ...loaded, source: source + ADDITION } : loaded;
}
