// The program that both processes of a detached run execute. A standby loads nothing more until it has to take over.
import { createInterface } from 'node:readline';
import type { Job } from './job.ts';

/** A worker starts on its first line. A standby waits for the pipe to close, and goes by the last whole line. */
async function readJob(isStandby: boolean): Promise<Job | null> {
  let job: Job | null = null;
  for await (const line of createInterface({ input: process.stdin })) {
    try {
      job = JSON.parse(line);
    } catch {
      // The writer died in the middle of this line.
    }
    if (!isStandby || job === null) break;
  }
  return job;
}

// The process that reads the reports leaves long before the run ends.
process.stdout.on('error', () => {});

const starterGone = new AbortController();
const isStandby = process.argv[2] === 'standby';
if (!isStandby) process.stdin.on('close', () => starterGone.abort());

const job = await readJob(isStandby);
process.stdin.resume();
if (job) await (await import('./worker.ts')).work(job, starterGone.signal);
process.exit(0);
