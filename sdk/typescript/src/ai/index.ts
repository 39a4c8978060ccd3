// The adapter for the Vercel AI SDK.

export { durableModel, type ModelOptions } from "./model.js";
export { durableApproval, durableTools, type ToolRule, type ToolRules } from "./tools.js";
