// The agent's tools. They call the payment service of ../refund-agent, which pays whatever it is asked to.

import { idempotencyKey, NotApplied } from "agentrun-client";
import { tool } from "ai";
import { z } from "zod";

const PAYMENTS = process.env.PAYMENTS_URL ?? "http://127.0.0.1:8081";

async function request<T>(path: string, body?: object): Promise<T> {
  const sending = body && { method: "POST", body: JSON.stringify(body) };
  const reply = await fetch(PAYMENTS + path, { ...sending, signal: AbortSignal.timeout(10_000) });
  if (reply.status === 404) throw new NotApplied("There is no such order.");
  if (!reply.ok) throw Object.assign(new Error(`${path} answered ${reply.status}`), { status: reply.status });
  return (await reply.json()) as T;
}

export const tools = {
  quote: tool({
    description: "Tells what a refund of an order comes to.",
    inputSchema: z.object({ order: z.string() }),
    execute: ({ order }) => request<{ cents: number }>(`/quotes/${encodeURIComponent(order)}`),
  }),
  refund: tool({
    description: "Pays a refund. A person is asked first.",
    inputSchema: z.object({ order: z.string(), cents: z.number().int() }),
    execute: (refund) =>
      request<{ id: string }>("/refunds", { ...refund, reference: idempotencyKey() }).then(({ id }) => id),
  }),
};

/** After a crash in the middle of a refund, finds out whether it was paid. */
export async function findRefund(): Promise<string> {
  const [paid] = await request<{ id: string }[]>(`/refunds?reference=${idempotencyKey()}`);
  if (!paid) throw new NotApplied();
  return paid.id;
}
