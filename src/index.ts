// Every export is a promise for good, so there are few. docs/library.md describes them.
export { createAgent } from './api/agent.ts';
export { defineTool, type Tool } from './api/define-tool.ts';
export type { Agent, AgentOptions, Run } from './api/options.ts';
export { BelayError } from './core/errors.ts';
export type { TargetSource } from './core/ports/target.ts';
export type { ToolsetSource } from './core/ports/tool.ts';
export type { Inspection, RunEvent, RunResult } from './core/run-events.ts';
export type { Strategy } from './policy/recovery/strategy.ts';
export { mcpServers } from './tools/mcp/servers.ts';
export { memory } from './tools/memory/memory.ts';
export { skills } from './tools/skills.ts';
export { workspace } from './workspace/workspace.ts';
