// What an error of the MCP client says about a request: how far it got, and what to tell a person.
import { ProtocolError, SdkErrorCode } from '@modelcontextprotocol/client';
import { codeOf, messageOf } from '../../core/errors.ts';
import { formatDuration, oneLine } from '../../core/text.ts';
import { connectionAdvice } from '../../system/network.ts';
import type { McpAddress } from './address.ts';

/** The code of an error that stands in for an answer, and that no server sent. */
export const STREAM_ENDED = -1_000_001;

export interface McpFailure {
  /**
   * - `answered`: the server refused the request, and is fine.
   * - `unsent`: the request never reached a tool.
   * - `timed_out`, `cut`: it left, and nobody knows what came of it.
   */
  reach: 'answered' | 'unsent' | 'timed_out' | 'cut';
  /** Completes "The MCP server …". */
  problem: string;
}

export function classifyMcpError(error: unknown, address: McpAddress, timeoutMs: number): McpFailure {
  const root = rootOf(error);
  const code = codeOf(root) ?? '';
  const { syscall = '' } = root as NodeJS.ErrnoException;
  const status = statusOf(error);
  const detail = oneLine(messageOf(root) || code, 1000);
  const advice = connectionAdvice(error);

  if (error instanceof ProtocolError && error.code !== STREAM_ENDED)
    return { reach: 'answered', problem: `answered with an error: ${detail}` };
  if (code === SdkErrorCode.RequestTimeout)
    return { reach: 'timed_out', problem: `gave no answer in ${formatDuration(timeoutMs)}` };
  if (address.type === 'stdio') {
    if (syscall.startsWith('spawn')) return { reach: 'unsent', problem: unstartable(address.command, code) };
    if (code === SdkErrorCode.ConnectionClosed) return { reach: 'cut', problem: 'exited' };
  } else if (advice) {
    return {
      reach: 'unsent',
      problem: `can't be reached at ${address.url.origin} (${detail}). ${advice.slice(0, -1)}`,
    };
  } else if (status === 401 || status === 403) {
    return { reach: 'unsent', problem: `refused our credentials (HTTP ${status}). Check the token in its "headers"` };
  } else if (status) {
    const problem = `answered with HTTP ${status} at ${address.url.origin}: ${oneLine(detail, 200)}`;
    return { reach: status < 500 ? 'unsent' : 'cut', problem };
  } else if (/^(connect|getaddrinfo)$/.test(syscall) || /ECONNREFUSED|CONNECT_TIMEOUT|CERT/.test(code)) {
    const problem = `can't be reached at ${address.url.origin} (${code}). Check that it runs, and its "url"`;
    return { reach: 'unsent', problem };
  }
  return { reach: code === SdkErrorCode.NotConnected ? 'unsent' : 'cut', problem: `broke off (${detail})` };
}

function unstartable(command: string, code: string): string {
  const cure = /\s/.test(command) ? 'Its arguments belong in "args"' : 'Install it, or give its full path';
  return code === 'ENOENT'
    ? `can't be started, as there is no program ${JSON.stringify(command)}. ${cure}`
    : `can't be started, as ${JSON.stringify(command)} can't be run (${code})`;
}

function rootOf(error: unknown): unknown {
  return error instanceof Error && error.cause instanceof Error ? rootOf(error.cause) : error;
}

function statusOf(error: unknown): number | undefined {
  const { status, name } = error as { status?: unknown; name?: unknown };
  if (name === 'UnauthorizedError') return 401;
  return typeof status === 'number' ? status : undefined;
}
