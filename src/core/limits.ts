// Fixed limits on input, and the forms of session ids and permission rules.

export const MB = 1024 * 1024;

/** Input past one of these is refused at once, with a message that names the limit. */
export const LIMITS = {
  taskBytes: 2 * MB,
  attachmentBytes: 20 * MB,
  editedFileBytes: 20 * MB,
  settingsBytes: 1 * MB,
  replyBytes: 16 * MB,
  jsonNesting: 200,
  callsInReply: 200,
  resultChars: 30_000,
  liveSubagents: 32,
  subagentDepth: 3,
} as const;

/** Timers overflow past this, and would fire at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const SESSION_ID = /^[\w-]{1,100}$/;

/** What `allow` takes: `*`, `tool`, or `tool:pattern`. */
export const RULE = /^[\w*-]+(:.+)?$/s;
