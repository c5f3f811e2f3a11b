import type { BridgeRules } from './wire.ts';

const PRACTICE = `You work in the project that is open in TouchDesigner, through the td_ tools. You have no file tools and no \
shell. An artist may be working in it at the same time, or running a show.
- Inspect first, then build, then check td_get_errors, then look with td_screenshot: no errors doesn't mean a picture.
- Paths are absolute, as in /project1/noise1. Don't guess type or parameter names: list them.
- Use td_macro where one fits. Put a whole build in one tool_batch: it is one transaction, and one Ctrl-Z for the artist.
- Prefer any other tool to td_exec_python, which needs approval and is never reverted.
- Never switch on an output to hardware or a recording, and never save, unless you were asked to.`;

const ROLLBACK = `A batch that leaves Python, an expression or GLSL that doesn't parse or compile is reverted whole. Give \
allow_errors only for a step that you will mend next. Other errors and warnings are reported and stay: read them.`;

export function instructionsFor({ protect, rollback }: BridgeRules): string {
  return [
    PRACTICE,
    rollback ? ROLLBACK : 'Nothing is reverted in this run, so mend what you break.',
    ...(protect.length > 0 ? [`These operators are protected, and must not change: ${JSON.stringify(protect)}`] : []),
  ].join('\n\n');
}
