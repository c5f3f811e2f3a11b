// `belay-agent/testing`: models for testing an agent without a provider.

export { type RecordedModel, recordedModel } from './recorded-model.ts';
export {
  type ScriptedModel,
  type ScriptedReply,
  type ScriptedRequest,
  type ScriptedStep,
  scriptedModel,
} from './scripted-model.ts';
