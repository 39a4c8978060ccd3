// Runs an agent under `agentrun test`: on the real runtime, with scripted answers and crashes.

import { AssertionError } from "node:assert";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { checkDuration, checkOptions, type Duration } from "../base/validation.js";
import { parseExactly } from "../codec/json.js";
import { toPlainJson } from "../codec/plain.js";
import { encode } from "../codec/stored.js";
import type { Main } from "../supervise.js";
import { listen } from "./in-process.js";

/** A key or a glob, or several. */
export type Keys = string | readonly string[];
/** The same, or an object that gives each its value. */
export type Answers = Keys | Readonly<Record<string, unknown>>;

export interface TestOptions<Input = unknown> {
  input?: Input;
  approve?: Answers;
  reject?: Answers;
  signal?: Answers;
  /** The messages of each queue. Each is sent once the agent waits for it. */
  messages?: Readonly<Record<string, readonly unknown[]>>;
  /** Effects whose unknown outcome is settled: as having happened, with their results, or as not. */
  applied?: Answers;
  notApplied?: Keys;
  /** Kills the agent once for each: as it calls the step, when its work is done, or when its result is stored. */
  crashBefore?: Keys;
  crashDuring?: Keys;
  crashAfter?: Keys;
  /** The phase or the reason that the run must end with. The default is "Succeeded". */
  expect?: string;
  /** Fields of the run's spec, such as `{ "budget.failures": 0 }`. */
  spec?: Readonly<Record<string, unknown>>;
  /** Further flags of `agentrun test`. */
  flags?: readonly string[];
  /** The default is "2m". */
  timeout?: Duration;
}

export interface TestCall {
  attempt: number;
  kind:
    | "step"
    | "effect"
    | "observation"
    | "approval"
    | "signal"
    | "sleep"
    | "message"
    | "child"
    | "wait for children";
  key: string;
  outcome: "ran" | "failed" | "interrupted" | "replayed" | "probed" | "stopped";
  /** The arguments, the subject, a child's input or the reply before a message, and the result, as they are stored. */
  input?: unknown;
  result?: unknown;
  message?: string;
  idempotencyKey?: string;
}

export interface TestStatus {
  phase: string;
  reason?: string;
  message?: string;
  attempt: number;
  pending?: { key: string; subject?: string }[];
  spent?: { usage?: Record<string, number> };
  [field: string]: unknown;
}

export interface TestResult {
  outputs: unknown;
  status: TestStatus;
  /** Every call of every attempt, in order. */
  calls: TestCall[];
  /** A call for each time that the function of a step or an observation, or of an effect, was really called. */
  steps: TestCall[];
  effects: TestCall[];
  /** The spawn of each child, once. The children run the same agent. */
  children: TestCall[];
  /** For each queue, what was shown with the wait for each message: the greeting, and then the replies. */
  replies: Record<string, unknown[]>;
  /** The progress events of every attempt, in order. */
  events: { attempt: number; type: string; data: unknown }[];
  /** What the runtime and a command have printed. */
  log: string;
}

type Report = Pick<TestResult, "outputs" | "status" | "calls" | "events"> & { unused: string[] };

const SCRIPT = [
  "approve",
  "reject",
  "signal",
  "applied",
  "notApplied",
  "crashBefore",
  "crashDuring",
  "crashAfter",
] as const;

async function flagsOf(options: TestOptions, folder: string): Promise<string[]> {
  const flags = ["--timeout", checkDuration("timeout", options.timeout) ?? "2m", ...(options.flags ?? [])];
  const text = (value: unknown, name: string) =>
    JSON.stringify((name === "applied" ? encode : toPlainJson)(value, "the test's options", name));
  // A value can be too long for a command line.
  const file = async (value: unknown, name: string) => {
    const path = join(folder, `${flags.length}.json`);
    await writeFile(path, text(value, name));
    return `@${path}`;
  };
  if (options.input !== undefined) flags.push("--input", await file(options.input, "input"));
  for (const [path, value] of Object.entries(options.spec ?? {}))
    flags.push("--set", `${path}=${text(value, path)}`);
  for (const name of SCRIPT) {
    const [flag, given = []] = [
      `--${name.replace(/[A-Z]/, (letter) => `-${letter.toLowerCase()}`)}`,
      options[name],
    ];
    if (typeof given === "string" || Array.isArray(given))
      flags.push(...[given].flat().map((key) => `${flag}=${key}`));
    else if (typeof given !== "object") throw new TypeError(`${name} takes keys or globs, such as "*"`);
    else
      for (const [key, value] of Object.entries(given))
        flags.push(`${flag}=${key}=${await file(value, name)}`);
  }
  for (const [key, values] of Object.entries(options.messages ?? {})) {
    if (!Array.isArray(values)) throw new TypeError("messages takes an array for each key");
    for (const value of values) flags.push(`--message=${key}=${await file(value, "messages")}`);
  }
  return flags;
}

function repliesIn(calls: TestCall[]): Record<string, unknown[]> {
  const replies = new Map<string, unknown[]>();
  for (const { key, input = null } of calls.filter(({ kind }) => kind === "message")) {
    const at = key.lastIndexOf("/");
    const shown = replies.get(key.slice(0, at)) ?? [];
    shown[Number(key.slice(at + 1)) - 1] = input;
    replies.set(key.slice(0, at), shown);
  }
  return Object.fromEntries(replies);
}

/** Runs `agentrun test` to its end, and gives its output. */
async function drive(agent: Main | readonly string[], flags: string[], folder: string): Promise<string> {
  const [program, socket, abort] = [
    process.env.AGENTRUN_BINARY || "agentrun",
    join(folder, "agent"),
    new AbortController(),
  ];
  const server =
    typeof agent === "function" ? await listen(socket, agent, (error) => abort.abort(error)) : undefined;
  try {
    const command = typeof agent === "function" ? [program, "attach", socket] : agent;
    const child = spawn(program, ["test", ...flags, "--", ...command], { stdio: ["ignore", "pipe", "pipe"] });
    abort.signal.onabort = () => child.kill();
    let log = "";
    for (const stream of [child.stdout, child.stderr])
      stream.setEncoding("utf8").on("data", (text) => (log += text));
    const [code] = await once(child, "close").catch((cause) => {
      const advice = "Install the agentrun-operator wheel, and put it on PATH or in $AGENTRUN_BINARY";
      throw new Error(`the program ${program} cannot be started. ${advice}`, { cause });
    });
    abort.signal.throwIfAborted();
    if (code !== 0) throw new Error(`agentrun test failed:\n${log}`);
    return log;
  } finally {
    server?.close();
  }
}

/**
 * Runs an agent until its run ends, escalates or waits for something that has no answer. A function runs in this
 * process, so that mocks apply, and a command as a new process for each attempt. It throws unless the run ends as
 * expected and every answer and crash was used.
 */
export async function testRun<Input>(
  agent: Main<Input> | readonly string[],
  options: TestOptions<NoInfer<Input>> = {},
): Promise<TestResult> {
  if (typeof agent !== "function" && !Array.isArray(agent)) {
    throw new TypeError("testRun takes the agent's main function, or its command as an array of words");
  }
  checkOptions("testRun", options, ["input", ...SCRIPT, "messages", "expect", "spec", "flags", "timeout"]);
  const folder = await mkdtemp(join(tmpdir(), "agentrun-"));
  try {
    const file = join(folder, "report.json");
    const log = await drive(agent, ["--report", file, ...(await flagsOf(options, folder))], folder);
    const report = parseExactly(await readFile(file, "utf8")) as Report;
    const { unused, status, calls, outputs, events = [] } = report;
    const fail = (why: string) => new AssertionError({ message: `${why}\n${log}` });
    const [{ expect = "Succeeded" }, { phase, reason, message = "" }] = [options, status];
    if (expect !== phase && expect !== reason)
      throw fail(`the run is ${phase} (${reason}), not ${expect}: ${message}`);
    if (unused.length) throw fail(`the run never came to ${unused.join(", ")}`);
    const made = calls.filter(({ outcome }) => ["ran", "failed", "interrupted"].includes(outcome));
    const [steps, effects] = [
      made.filter(({ kind }) => kind !== "effect"),
      made.filter(({ kind }) => kind === "effect"),
    ];
    const spawns = calls.filter(({ kind, outcome }) => kind === "child" && outcome !== "stopped");
    const children = [...new Map(spawns.map((it) => [it.key, it])).values()];
    return { outputs, status, calls, steps, effects, children, replies: repliesIn(calls), events, log };
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
