// What `omp -p` needs to wait for a loop. None of it is in omp's interface for extensions, so any release may drop it.
// Then omp may exit before the verdict, which is exit 70.
import type { ExtensionAPI, ExtensionContext } from "@oh-my-pi/pi-coding-agent";

const BACKGROUND = ["async.enabled", "bash.autoBackground.enabled"] as const;
// This module came with omp 18.3, and its name is in a constant on purpose.
// An older omp looks for each name that stands in an `import` as it loads the extension, and Bun then downloads
// the newest omp, 650 MB, to find it.
const REGISTRY = "@oh-my-pi/pi-coding-agent/config/registry";
export const JOBS_HINT = `If omp left background jobs, set ${BACKGROUND.join(" and ")} to false.`;

/** In print mode omp exits while jobs are pending, and no hook fires. An override lasts for this process only. */
export async function turnJobsOff(omp: ExtensionAPI): Promise<void> {
  try {
    if (typeof omp.pi.settings?.override === "function") {
      for (const id of BACKGROUND) omp.pi.settings.override(id, false);
      return;
    }
    const { lookup } = await import(REGISTRY);
    for (const id of BACKGROUND) lookup(id).override(omp.pi.Settings.instance, false);
  } catch (error) {
    console.error(`loop: warning: omp's background jobs could not be turned off (${error}). ${JOBS_HINT}`);
  }
}

/** After an abort (a round's timeout, a spent budget) `omp -p` exits at once, and no event can hold it back. */
export function holdPrintMode(omp: ExtensionAPI, ctx: ExtensionContext, finished: () => Promise<void>): void {
  const sessions = omp.pi?.AgentSession?.prototype;
  if (typeof sessions?.prompt !== "function") {
    console.error("loop: warning: this omp may exit unchecked after a round's timeout. To avoid that: loop --agent omp");
    return;
  }
  const { prompt } = sessions;
  sessions.prompt = async function (...args) {
    const result = await prompt.apply(this, args);
    if (this.sessionId === ctx.sessionManager.getSessionId()) await finished();
    return result;
  };
}
