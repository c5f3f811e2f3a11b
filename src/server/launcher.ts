import type { Agent } from '../api/options.ts';
import type { StoreLocation } from '../app/sessions.ts';
import type { Capability } from '../core/ports/knowledge.ts';
import type { TargetSource } from '../core/ports/target.ts';
import type { SlashCommand } from '../tools/commands.ts';
import type { Overview } from './protocol.ts';

/** How the server gets its agents. `request` is journaled with the run, as the field of that name in its launch. */
export interface Launcher {
  /** Where new sessions go. */
  readonly place: StoreLocation;
  overview(): Omit<Overview, 'auth' | 'download'>;
  capabilities(): Promise<Capability[]>;
  commands(): Promise<SlashCommand[]>;
  /** The prompt of the command that a message calls, or else the message. */
  expand(message: string): Promise<string>;
  /** With the server's settings. Refuses a session of another workspace. */
  forRun(continued: { place: StoreLocation; session: string } | undefined, request?: string): Promise<Agent>;
  /** With the settings that the session's run began with. */
  forResume(place: StoreLocation, session: string, request?: string): Promise<Agent>;
  targetOf(place: StoreLocation, session: string): Promise<TargetSource>;
}
