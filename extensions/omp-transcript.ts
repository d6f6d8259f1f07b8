// Cards in omp, which can draw only messages. A message sent in mid-turn would make the agent answer it. So cards wait
// above the editor, and join the conversation when the next round begins or the agent comes to rest.
import { setImmediate as nextTick } from "node:timers/promises";
import type { ExtensionAPI, ExtensionContext } from "@oh-my-pi/pi-coding-agent";
import { type Card, CardView, type Component, type Theme, type Toolkit } from "./cards.ts";
import { CARDS, NAME, type Transcript } from "./screen.ts";

// `Gate.visible` keeps these messages from the model. Without the extension it would read this, and no card.
const STAND_IN = "(untilgreen showed the user its progress.)";
const MOST_WAITING_SHOWN = 4;

export class OmpTranscript implements Transcript {
  private waiting: Card[] = [];

  constructor(
    private readonly omp: ExtensionAPI,
    private readonly ui: ExtensionContext["ui"],
    readonly toolkit: Toolkit,
    private readonly whenAtRest: (work: () => Promise<void>) => void,
  ) {
    for (const type of [NAME, CARDS]) {
      omp.registerMessageRenderer<Card[]>(type, ({ details }, { expanded }, theme) => this.view(details ?? [], expanded, theme));
    }
  }

  add(card: Card): void {
    if (!this.waiting.length) this.whenAtRest(() => this.flush());
    this.waiting.push(card);
    const latest = this.waiting.slice(-MOST_WAITING_SHOWN);
    this.ui.setWidget(CARDS, (_, theme) => this.view(latest, false, theme));
  }

  /** Hand over the waiting cards, to go with a message that is about to be sent. */
  take(): Card[] {
    const cards = this.waiting;
    this.waiting = [];
    this.ui.setWidget(CARDS, undefined);
    return cards;
  }

  /** Call it only at rest, or just before the agent is sent back to work. */
  async flush(): Promise<void> {
    const details = this.take();
    if (details.length) {
      this.omp.sendMessage({ customType: CARDS, content: STAND_IN, display: true, details }, { deliverAs: "nextTurn" });
    }
    await nextTick(); // by then omp has taken the message
  }

  private view(cards: Card[], expanded: boolean, theme: Theme): Component {
    const views = cards.map((card) => new CardView(card, expanded, this.toolkit, theme));
    return {
      render: (width) => views.flatMap((view) => view.render(width)),
      invalidate: () => views.forEach((view) => view.invalidate()),
    };
  }
}
