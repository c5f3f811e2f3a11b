import type { ProgressEvent } from '../../core/run-events.ts';
import { formatSize } from '../../core/text.ts';
import { line } from '../terminal/format.ts';

interface Doing {
  what: string;
  sinceMs: number;
  /** Set during a back-off. */
  untilMs?: number;
}

/** What each agent is doing now, for the line beside the spinner. The root's name is ''. */
export class Activity {
  readonly #agents = new Map<string, Doing>();
  readonly #calls = new Map<string, Map<string, Doing>>();

  see(event: ProgressEvent & { agent?: string }): void {
    const agent = event.agent ?? '';
    const doing = (what: string): Doing => ({ what: line(what), sinceMs: Date.now() });
    const calls = this.#calls.get(agent) ?? new Map<string, Doing>();
    this.#calls.set(agent, calls);
    switch (event.type) {
      case 'download': {
        const { bytes, totalBytes, name } = event;
        const done = bytes > 0 ? ` ${Math.floor((100 * bytes) / totalBytes)}% of` : '';
        this.#agents.set(
          agent,
          doing(bytes < totalBytes ? `Downloading${done} ${formatSize(totalBytes)}: ${name}` : 'Loading'),
        );
        break;
      }
      case 'step_start':
        this.#agents.set(agent, doing(`Step ${event.step}: waiting for ${event.model}`));
        break;
      case 'reasoning_delta':
      case 'text_delta': {
        const current = this.#agents.get(agent);
        if (current) current.what = event.type === 'text_delta' ? 'Writing' : 'Thinking';
        break;
      }
      case 'tool_start':
        calls.set(event.id, doing(`${event.tool} ${event.summary}`));
        break;
      case 'tool_end':
        calls.delete(event.id);
        break;
      case 'check_start':
        this.#agents.set(agent, doing(`Checking: ${event.command}`));
        break;
      case 'recovery':
        this.#agents.set(agent, { ...doing('Recovering'), untilMs: Date.now() + (event.waitMs ?? 0) });
        break;
      case 'step_end':
      case 'run_end':
        this.#agents.delete(agent);
        break;
    }
  }

  describe(): string {
    const now = Date.now();
    const parts = [...this.#calls].flatMap(([agent, calls]) => {
      const doing = [...calls.values()].at(-1) ?? this.#agents.get(agent);
      if (!doing) return [];
      const seconds = Math.floor((now - doing.sinceMs) / 1000);
      const leftMs = (doing.untilMs ?? 0) - now;
      const what = leftMs > 0 ? `Trying again in ${Math.ceil(leftMs / 1000)} s` : doing.what;
      return (agent && `[${line(agent)}] `) + what + (seconds > 0 && leftMs <= 0 ? ` (${seconds} s)` : '');
    });
    return (parts.length > 1 ? `${parts.length} agents: ` : '') + (parts.join(' · ') || 'Working');
  }
}
