// A headless host exits 0 whatever became of the loop, unless it is told otherwise. This uses nothing of the host's.

const ASKS = /^(--(until|loop-max|loop-mode)(=|$)|\/(loop|until|goal|objective)(\s|$))/;
const ONLY_PRINTS = ["-h", "--help", "-v", "--version"];

export function asksForGate(word: string): boolean {
  return ASKS.test(word);
}

class Exit {
  asked = process.argv.some(asksForGate) && !process.argv.some((word) => ONLY_PRINTS.includes(word));
  interactive = false;
  failed = false; // the gate itself did, so no green of this process counts
  verdict?: number;
  hint = ""; // why there may be no verdict

  constructor() {
    process.on("exit", (code) => {
      if (!this.isOurs || code > 128) return;
      if (this.verdict === undefined && !this.failed) {
        console.error(`loop: no verdict was reached, so this work is NOT checked. ${this.hint}`);
      }
      process.exitCode = this.failed ? 70 : (this.verdict ?? 70);
    });
  }

  get isOurs(): boolean {
    return this.asked && !this.interactive;
  }
}

// One for the process: a host loads the extension again for a subagent, or for a new conversation.
const shared = globalThis as { untilgreenExit?: Exit };
export const exit = (shared.untilgreenExit ??= new Exit());
