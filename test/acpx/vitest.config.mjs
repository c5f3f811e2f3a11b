import { defineConfig } from 'vitest/config';

// This check installs acpx and Node 22 from a registry, so it is no part of `npm test`.
export default defineConfig({
  test: {
    include: ['test/acpx/*.check.ts'],
    globalSetup: ['test/support/build-folder.ts'],
    hookTimeout: 120_000,
    testTimeout: 600_000,
  },
});
