// Belay as an agent for editors: ACP's version 1 on stdin and stdout.

import { Console } from 'node:console';
import { statSync } from 'node:fs';
import { isAbsolute, resolve } from 'node:path';
import * as acp from '@agentclientprotocol/sdk';
import manifest from '../../../package.json' with { type: 'json' };
import { newSessionName } from '../../api/session-name.ts';
import { storedSettings } from '../../app/launch.ts';
import { createLauncher, type Launcher } from '../../app/launcher.ts';
import { openSessionReader, type SessionReader } from '../../app/session-reader.ts';
import { loadSettings } from '../../app/settings/load.ts';
import { type Flags, type Settings, settingsOfFlags, spellPath, validate } from '../../app/settings/validate.ts';
import { BelayError, messageOf } from '../../core/errors.ts';
import { realPathOf } from '../../system/paths.ts';
import { serverShape } from '../../tools/mcp/config.ts';
import { oneLine } from '../../util/text.ts';
import { MODES, modeOf } from './modes.ts';
import { INTERNAL_ERROR } from './outcomes.ts';
import type { Editor } from './questions.ts';
import { EditorSession, type SessionOptions } from './session.ts';
import { openStdio } from './stdio.ts';

const INVALID_PARAMS = -32602;
const NOT_FOUND = -32002;
const SESSIONS_IN_PAGE = 50;

const INITIALIZED: acp.InitializeResponse = {
  protocolVersion: acp.PROTOCOL_VERSION,
  agentInfo: { name: 'belay', title: 'Belay', version: manifest.version },
  agentCapabilities: {
    loadSession: true,
    promptCapabilities: { image: true, embeddedContext: true },
    mcpCapabilities: { http: true, sse: true },
    sessionCapabilities: { list: {}, close: {}, additionalDirectories: {} },
  },
  authMethods: [],
};

type Workspace = Pick<acp.LoadSessionRequest, 'cwd' | 'mcpServers' | 'additionalDirectories'>;

/** Serves until the editor hangs up or `signal` aborts, and then stops the runs, which can be resumed. */
export async function serveAcp(home: string, flags: Flags, signal: AbortSignal): Promise<void> {
  // Whatever a library logs must stay out of the protocol.
  globalThis.console = new Console(process.stderr);
  const server = new Server(home, flags);
  const connection = acp
    .agent({ name: 'belay' })
    .onRequest('initialize', ({ params }) => server.initialize(params))
    .onRequest('session/new', ({ params, client }) => explained(server.create(params, client)))
    .onRequest('session/load', ({ params, client }) => explained(server.load(params, client)))
    .onRequest('session/list', ({ params }) => explained(server.list(params)))
    .onRequest('session/close', ({ params }) => explained(server.close(params.sessionId)))
    .onRequest('session/set_mode', ({ params }) => server.setMode(params))
    .onRequest('session/prompt', ({ params, signal: withdrawn }) =>
      explained(server.session(params.sessionId).prompt(params.prompt, withdrawn)),
    )
    .onNotification('session/cancel', ({ params }) => server.cancel(params.sessionId))
    .connect(openStdio());
  signal.addEventListener('abort', () => connection.close());
  await connection.closed;
  await server.closeAll();
}

/** The SDK reports any other error as "Internal error", and editors show little but an error's message. */
async function explained<Result>(work: Promise<Result>): Promise<Result> {
  try {
    return await work;
  } catch (error) {
    if (error instanceof acp.RequestError) throw error;
    const isUsage = error instanceof BelayError && error.code === 'usage';
    throw new acp.RequestError(isUsage ? INVALID_PARAMS : INTERNAL_ERROR, messageOf(error));
  }
}

class Server {
  readonly #home: string;
  readonly #flags: Flags;
  readonly #sessions = new Map<string, EditorSession>();
  #hasForms = false;

  constructor(home: string, flags: Flags) {
    this.#home = home;
    this.#flags = flags;
  }

  initialize({ clientCapabilities }: acp.InitializeRequest): acp.InitializeResponse {
    this.#hasForms = Boolean(clientCapabilities?.elicitation?.form);
    return INITIALIZED;
  }

  async create(workspace: Workspace, client: Editor['client']): Promise<acp.NewSessionResponse> {
    const options = this.#optionsFor(workspace, client);
    const { launcher, settings } = await this.#preview(options.given);
    const session = new EditorSession(newSessionName(), launcher.place, modeOf(settings), options);
    return { sessionId: session.id, ...this.#add(session, launcher) };
  }

  async load(
    { sessionId, ...workspace }: acp.LoadSessionRequest,
    client: Editor['client'],
  ): Promise<acp.LoadSessionResponse> {
    const options = this.#optionsFor(workspace, client);
    const { launcher, settings } = await this.#preview(options.given);
    const found = await withReader(launcher, (reader) => reader.find(sessionId));
    const open = this.#sessions.get(sessionId);
    // A session is stored with its first run, so one that has none is known to this process alone.
    if (!found && open) return this.#add(open, launcher);
    if (found?.root !== sessionId) throw unknownSession(sessionId);
    await open?.cancel();
    const session = new EditorSession(sessionId, found.place, open?.mode ?? modeOf(settings), options);
    await session.reopen();
    return this.#add(session, launcher);
  }

  /** The sessions that an editor can take up, newest first. The cursor is the number of rows already looked at. */
  async list({ cwd, cursor }: acp.ListSessionsRequest): Promise<acp.ListSessionsResponse> {
    if (cursor && !/^\d{1,9}$/.test(cursor)) throw new BelayError('usage', 'That is no cursor of session/list.');
    if (cwd) checkFolder(cwd);
    const { launcher } = await this.#preview({ ...settingsOfFlags(this.#flags), dir: cwd || this.#home });
    return withReader(launcher, async (reader) => {
      const here = cwd && realPathOf(cwd);
      const rows = (await reader.list()).filter(({ dir }) => dir && (!here || dir === here || dir === cwd));
      const end = Number(cursor ?? 0) + SESSIONS_IN_PAGE;
      const sessions: acp.SessionInfo[] = [];
      for (const { session, dir, title, updatedAt } of rows.slice(end - SESSIONS_IN_PAGE, end)) {
        const found = await reader.find(session);
        // Without a stored model, a program started the session, and only it has the session's tools.
        if (!found || !(await storedSettings(found.place, session).catch(() => undefined))?.model) continue;
        sessions.push({
          sessionId: session,
          cwd: cwd || (dir ?? ''),
          title,
          updatedAt: new Date(updatedAt).toISOString(),
        });
      }
      return { sessions, ...(end < rows.length && { nextCursor: String(end) }) };
    });
  }

  session(id: string): EditorSession {
    const session = this.#sessions.get(id);
    if (!session) throw unknownSession(id);
    return session;
  }

  setMode({ sessionId, modeId }: acp.SetSessionModeRequest): acp.SetSessionModeResponse {
    const mode = MODES.find(({ id }) => id === modeId);
    const known = MODES.map(({ id }) => id).join(', ');
    if (!mode)
      throw new acp.RequestError(INVALID_PARAMS, `There is no mode "${oneLine(modeId)}". There are: ${known}.`);
    this.session(sessionId).setMode(mode.id);
    return {};
  }

  cancel(id: string): void {
    void this.#sessions.get(id)?.cancel();
  }

  async close(id: string): Promise<acp.CloseSessionResponse> {
    await this.session(id).cancel();
    this.#sessions.delete(id);
    return {};
  }

  async closeAll(): Promise<void> {
    await Promise.all([...this.#sessions.values()].map((session) => session.cancel()));
  }

  #add(session: EditorSession, launcher: Launcher): { modes: acp.SessionModeState } {
    this.#sessions.set(session.id, session);
    // An editor drops the updates of a session until it has the response that names it.
    setImmediate(() => void session.announceCommands(launcher));
    return { modes: { currentModeId: session.mode, availableModes: [...MODES] } };
  }

  /** The flags are checked here and not at the start, since an editor shows an error but hides what a dead agent printed. */
  #optionsFor({ cwd, mcpServers, additionalDirectories = [] }: Workspace, client: Editor['client']): SessionOptions {
    for (const folder of [cwd, ...additionalDirectories]) checkFolder(folder);
    const given = { ...settingsOfFlags(this.#flags), dir: resolve(cwd) };
    const warnings: string[] = [];
    if (mcpServers.length > 0) given.mcpServers = serverSettings(mcpServers, (message) => warnings.push(message));
    if (additionalDirectories.length > 0) given.addDir = [...(given.addDir ?? []), ...additionalDirectories];
    const editor = { client, hasForms: this.#hasForms };
    return { editor, home: this.#home, given, isTrusted: this.#flags.trust === true, warnings };
  }

  /** The settings before any run. The first run asks for trust, and reports the warnings. */
  async #preview(given: Settings): Promise<{ launcher: Launcher; settings: Settings }> {
    const warn = (): void => {};
    const { settings, named } = await loadSettings(this.#home, given, {
      trust: this.#flags.trust ? 'grant' : 'ignore',
      warn,
    });
    return { settings, launcher: createLauncher(this.#home, settings, named, { warn, warnings: [] }) };
  }
}

function checkFolder(path: string): void {
  if (!isAbsolute(path)) throw new BelayError('usage', `The workspace "${path}" is not an absolute path.`);
  if (!statSync(path, { throwIfNoEntry: false })?.isDirectory()) {
    throw new BelayError('usage', `The workspace ${path} is not a folder. Open one in the editor.`);
  }
}

function unknownSession(id: string): acp.RequestError {
  return new acp.RequestError(NOT_FOUND, `There is no session ${oneLine(id)}. Start a new one.`, { sessionId: id });
}

async function withReader<Result>(
  { place }: Launcher,
  read: (reader: SessionReader) => Promise<Result>,
): Promise<Result> {
  const reader = await openSessionReader(place);
  return read(reader).finally(reader.close);
}

/** The editor's MCP servers as Belay's settings. One that is wrong is skipped, as it would be in `.mcp.json`. */
function serverSettings(servers: readonly acp.McpServer[], warn: (message: string) => void): Settings['mcpServers'] {
  const byName = (pairs: readonly acp.EnvVariable[]): object =>
    Object.fromEntries(pairs.map(({ name, value }) => [name, value]));
  const entries = servers.flatMap((server) => {
    const settings =
      'url' in server
        ? { type: server.type, url: server.url, headers: byName(server.headers) }
        : { command: server.command, args: server.args, env: byName(server.env) };
    try {
      return [
        [
          server.name,
          validate(serverShape, settings, (path) => `The editor's MCP server ${spellPath([server.name, ...path])}`),
        ],
      ];
    } catch (error) {
      warn(`${messageOf(error)} This server is skipped.`);
      return [];
    }
  });
  return Object.fromEntries(entries);
}
