// What the model sees of a conversation: no cards, nothing from before a reset, and the task even after a compaction.
import { CARDS } from "./screen.ts";

export interface Message {
  role: string;
  customType?: string;
  content?: unknown;
}

function textOf({ content }: Message): string {
  return Array.isArray(content) ? content.map((block) => block.text ?? "").join("") : String(content ?? "");
}

/** `freshMessage` began the latest reset. Gives nothing if the stored messages need no change. */
export function forTheModel<M extends Message>(
  stored: M[],
  task: string,
  freshMessage: string | undefined,
  asMessage: (text: string) => M,
): M[] | undefined {
  const messages = stored.filter((message) => message.customType !== CARDS);
  const cut = freshMessage ? messages.findLastIndex((message) => textOf(message).trim() === freshMessage.trim()) : -1;
  if (cut > 0) return messages.filter((message, at) => at >= cut || message.role === "system");
  const summary = task ? messages.findIndex((message) => message.role === "compactionSummary") : -1;
  if (summary >= 0) return messages.toSpliced(summary + 1, 0, asMessage(task));
  return messages.length < stored.length ? messages : undefined;
}
