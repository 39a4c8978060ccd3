"""A tool's key comes from the model's request, so a fork with another prompt must not just call it again."""

from pathlib import Path

from support.local import ROOT, Local

AGENT = """
import { appendFileSync } from "node:fs";
import { checkpoint, run } from "agentrun-client";
import { durableModel, durableTools } from "agentrun-client/ai";
import { generateText, stepCountIs, tool } from "ai";
import { z } from "zod";
import { calling, provider } from "PROVIDER";

const cleanups = [];
const { model } = await provider({ after: (it) => cleanups.push(it) }, calling([["refund", {}]]));
const execute = (_, { messages }) => appendFileSync("paid", `${messages[0].content}\\n`) ?? "paid";
const refund = tool({ inputSchema: z.object({}), execute });
const tools = durableTools({ refund }, { refund: { kind: "once" } });
const settings = { model: durableModel(model), tools, stopWhen: stepCountIs(3) };
const talk = (prompt) => generateText({ ...settings, prompt });

await run(async () => {
  await talk("before");
  await checkpoint("between", null);
  return (await talk(process.env.PROMPT)).text;
}, { cleanup: () => cleanups[0]() });
""".replace("PROVIDER", (Path(__file__).parent / "provider.mjs").as_uri())


def test_a_fork_replays_a_tool_under_its_old_key_and_asks_before_a_new_one(tmp_path):
    (tmp_path / "node_modules").symlink_to(ROOT / "node_modules")
    (tmp_path / "agent.mjs").write_text(AGENT)

    def run(local, prompt):
        return local.run(["node", "agent.mjs"], "--no-wait", env={"PROMPT": prompt})

    with Local(tmp_path) as source, Local(tmp_path, "same") as same, Local(tmp_path, "other") as other:
        assert run(source, "old").outputs == "paid"
        for fork in (same, other):
            source.decide("fork", 1, "--as", fork.run_id, "--yes")
        assert run(same, "old").outputs == "paid"

        run(other, "new")
        [key] = other.pending()
        assert key.startswith("repeat/tool/refund/")
        assert source.lines("paid") == ["before", "old"]
        other.decide("approve", key)
        assert run(other, "new").outputs == "paid"
        assert source.lines("paid") == ["before", "old", "new"]
