import { defineConfig } from 'vitest/config';

// These checks need Wine and PowerShell, so they are no part of `npm test`. docs/commands.md has the set-up.
export default defineConfig({
  test: {
    include: ['test/windows/*.check.ts'],
    globalSetup: ['test/support/build-folder.ts'],
    setupFiles: ['test/support/clean-environment.ts'],
    provide: { windowsFolder: process.env.WINDOWS_FOLDER ?? '' },
    testTimeout: 240_000,
    maxWorkers: 3,
  },
});
