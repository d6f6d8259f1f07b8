// Shows the user what the engine says: notices, cards, the footer's status and questions.
import { type Card, type Component, coloured, type Theme, type Toolkit } from "./cards.ts";
import { Dialog, type Display, type Question } from "./dialog.ts";
import type { Answer } from "./engine.ts";

export const NAME = "untilgreen";
export const CARDS = "untilgreen-cards"; // the type under which a conversation stores them

type DialogFactory<T> = (display: Display, theme: Theme, keybindings: unknown, done: (result: T) => void) => Component;

/** The part of a host's interface that both hosts have. */
export interface Ui {
  theme: Theme;
  notify(text: string, level?: Answer["level"]): void;
  setStatus(key: string, text: string | undefined): void;
  select(title: string, choices: string[], options?: { timeout?: number }): Promise<string | undefined>;
  input(title: string, placeholder?: string, options?: { timeout?: number }): Promise<string | undefined>;
  custom<T>(factory: DialogFactory<T>): Promise<T>;
  onTerminalInput(handler: (data: string) => undefined): () => void;
}

/** The transcript of a host that has a terminal interface. The model never sees a card. */
export interface Transcript {
  toolkit: Toolkit;
  add(card: Card): void;
  flush?(): Promise<void>; // for a host that can draw a card only while its agent is at rest
}

export function show(answer: Answer, ui: Ui, transcript?: Transcript): void {
  if (answer.notice) ui.notify(answer.notice, answer.level);
  if (answer.card) transcript?.add(answer.card);
  if (answer.status === undefined) return;
  const status = transcript && answer.tone ? coloured(ui.theme, answer.tone, answer.status) : answer.status;
  ui.setStatus(NAME, status || undefined);
}

/** Gives nothing if the user closes the dialog, or does not answer in time. */
export function ask(question: Question, ui: Ui, transcript?: Transcript): Promise<string | undefined> {
  const patience = question.seconds ? { timeout: question.seconds * 1000 } : {};
  if (!question.choices.length) return ui.input(question.title, "", patience);
  const needsOurDialog = question.lines.length > 0 || question.preselected > 0;
  if (!(transcript && needsOurDialog)) return ui.select(question.title, question.choices, patience);
  return ui.custom((display, theme, _, done) => new Dialog(question, display, transcript.toolkit, theme, done));
}
