// The agent's entry point, which ties an attempt to the process: its signals, stray errors and exit.

import { writeSync } from "node:fs";
import { Attempt } from "./attempt/attempt.js";
import { NotInRun, warn } from "./base/errors.js";
import { happensWithin } from "./base/time.js";
import { checkOptions } from "./base/validation.js";
import { EXIT_CODES, type Main, supervise } from "./supervise.js";

export interface RunOptions {
  /** Gets five seconds however the attempt ends. A `finally` block does not run when an attempt is stopped. */
  cleanup?: () => unknown;
}

let hasRun = false;

/** Attaches the attempt to the process's events. Returns what detaches it. */
function attach(attempt: Attempt): () => void {
  const listeners = Object.entries({
    SIGTERM: () => attempt.end("isTerminated"),
    beforeExit: () => attempt.end("isDrained"),
    uncaughtException: (error: unknown) => attempt.fail(error),
    unhandledRejection: (error: unknown) => {
      // The agent's own listener may let other rejections pass, but not that of a step which it forgot to await.
      const isAlone = process.listenerCount("unhandledRejection") === 1;
      if (isAlone || attempt.tracker.causesOf(error).length) attempt.fail(error);
    },
    // The runtime takes an exit code of 0 for success.
    exit: (code: number) => {
      if (code !== 0) return;
      process.exitCode = EXIT_CODES.failed;
      writeSync(
        2,
        "agentrun: process.exit(0) was called before the run's work was done. Return from main instead\n",
      );
    },
  });
  for (const [event, listener] of listeners) process.on(event, listener);
  return () => {
    for (const [event, listener] of listeners) process.off(event, listener);
  };
}

async function exit(code: number): Promise<never> {
  process.exitCode = code;
  const flushed = [process.stdout, process.stderr].map(
    (stream) => new Promise((done) => stream.write("", done)),
  );
  await happensWithin(Promise.all(flushed), 5000);
  process.exit(code);
}

/**
 * Calls `main` with the run's input, and completes the run with what it returns. If the attempt fails or is stopped
 * instead, the process exits.
 */
export async function run<Input>(main: Main<Input>, options: RunOptions = {}): Promise<void> {
  if (typeof main !== "function") throw new TypeError("run takes a function: run(main), not run(main())");
  checkOptions("run", options, ["cleanup"]);
  if (hasRun) throw new Error("run can be called only once in a process");
  hasRun = true;
  let attempt: Attempt;
  try {
    const url = process.env.AGENTRUN_URL;
    if (!url)
      throw new NotInRun("AGENTRUN_URL is not set. Start a run with: agentrun local -- node agent.js");
    attempt = new Attempt(url, process.env);
  } catch (error) {
    warn((error as NotInRun).message);
    return exit(EXIT_CODES.failed);
  }
  const detach = attach(attempt);
  const code = await supervise(attempt, main, options.cleanup);
  if (code !== EXIT_CODES.completed) await exit(code);
  detach();
}
