import { defineConfig } from 'vitest/config';

// These checks start PostgreSQL and Temporal, so they are no part of `npm test`.
export default defineConfig({
  test: {
    include: ['test/fleet/*.check.ts', 'test/store/conformance.test.ts'],
    globalSetup: ['test/support/build-folder.ts', 'test/fleet/setup.ts'],
    setupFiles: ['test/support/clean-environment.ts'],
    testTimeout: 600_000,
    hookTimeout: 300_000,
    // More than the two cores of CI, since much of the time goes to waiting for time-outs.
    maxWorkers: 3,
  },
});
