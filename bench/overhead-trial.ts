// One run of one program, against a model on the loopback that answers at once.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { Call, Load } from './overhead-loads.ts';

const PATIENCE_MS = 300_000;

export interface Program {
  name: string;
  /** Gives Node's arguments. `home` is the program's HOME, and what it adds there counts as stored. */
  prepare(given: { url: string; home: string; steps: number }): string[];
  env?: Record<string, string>;
  /** Gives a call the name and arguments of the program's own tool. */
  translate?(call: Call): Call;
}

export interface Figures {
  stepMs: number;
  startMs: number;
  peakBytes: number;
  storedBytes: number;
}

/** Throws unless the program really did every step, in turn, kept the results in its context, and gave the answer. */
export async function trial(node: string, program: Program, load: Load, steps: number): Promise<Figures> {
  const root = mkdtempSync(join(tmpdir(), 'belay-overhead-'));
  const [cwd, home] = [join(root, 'work'), join(root, 'home')];
  for (const folder of [cwd, home]) mkdirSync(folder);
  const plan = load(cwd, steps);
  const proofs = plan.map(({ proof }) => proof);
  const callAt = (step: number) => toolCall(step, program.translate?.(plan[step].call) ?? plan[step].call);
  const answer = randomUUID();
  /** From the start of the process, and then from each reply, to the last byte of the next request. */
  const waitsMs: number[] = [];
  const faults: string[] = [];
  let [since, pid, peakBytes] = [0, 0, 0];

  const server = createServer((request, response) => {
    const chunks: Buffer[] = [];
    request.on('data', (chunk) => chunks.push(chunk));
    request.on('end', () => {
      const step = waitsMs.push(performance.now() - since) - 1;
      const body = Buffer.concat(chunks);
      const isLast = step >= steps;
      const due = isLast ? proofs : proofs.slice(Math.max(step - 1, 0), step);
      if (!due.every((proof) => !proof || body.includes(proof))) faults.push(`request ${step + 1} lacks a result`);
      if (isLast) peakBytes = peakOf(pid);
      const reply = streamOf(isLast ? { content: answer } : { tool_calls: [callAt(step)] }, body.length);
      since = performance.now();
      response.writeHead(200, { 'content-type': 'text/event-stream' }).end(reply);
    });
  });

  try {
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const args = program.prepare({ url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`, home, steps });
    const bytesBefore = bytesIn(home);
    const env = { PATH: '/usr/bin:/bin', HOME: home, TMPDIR: root, ...program.env };
    since = performance.now();
    const child = spawn(node, args, { cwd, env, stdio: ['ignore', 'pipe', 'pipe'], timeout: PATIENCE_MS });
    pid = child.pid ?? 0;
    const [[code], stdout, stderr] = await Promise.all([once(child, 'close'), text(child.stdout), text(child.stderr)]);

    if (code !== 0) faults.push(`it exited with ${code}`);
    if (waitsMs.length !== steps + 1) faults.push(`it sent ${waitsMs.length} requests, not ${steps + 1}`);
    if (!stdout.includes(answer)) faults.push("it didn't print the answer");
    if (faults.length > 0) {
      throw new Error(
        `${program.name} didn't do its ${steps} steps: ${faults.slice(-4).join('; ')}.\n${stderr.slice(-2000)}`,
      );
    }
    const [startMs, ...stepsMs] = waitsMs;
    const stepMs = stepsMs.reduce((sum, ms) => sum + ms, 0) / steps;
    return { stepMs, startMs, peakBytes, storedBytes: bytesIn(home) - bytesBefore };
  } finally {
    server.close().closeAllConnections();
    rmSync(root, { recursive: true, force: true });
  }
}

function toolCall(step: number, { name, args }: Call) {
  const call = { name, arguments: JSON.stringify(args) };
  return { index: 0, id: `call_${step}`, type: 'function', function: call };
}

function streamOf(delta: { content?: string; tool_calls?: object[] }, requestBytes: number): string {
  const input = Math.ceil(requestBytes / 4);
  const frames = [
    { choices: [{ index: 0, delta: { role: 'assistant', ...delta }, finish_reason: null }] },
    { choices: [{ index: 0, delta: {}, finish_reason: delta.tool_calls ? 'tool_calls' : 'stop' }] },
    { choices: [], usage: { prompt_tokens: input, completion_tokens: 10, total_tokens: input + 10 } },
  ].map((frame) => JSON.stringify({ id: 'reply', object: 'chat.completion.chunk', model: 'bench', ...frame }));
  return [...frames, '[DONE]'].map((frame) => `data: ${frame}\n\n`).join('');
}

/** The most memory that the process has had resident. */
function peakOf(pid: number): number {
  return Number(/^VmHWM:\s*(\d+) kB/m.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]) * 1024;
}

function bytesIn(folder: string): number {
  const stats = readdirSync(folder, { recursive: true, encoding: 'utf8' }).map((path) => statSync(join(folder, path)));
  return stats.reduce((sum, stat) => sum + (stat.isFile() ? stat.size : 0), 0);
}
