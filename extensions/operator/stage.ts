// The `operator_stage` tool: `qq stage`, and reading its pane back.
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { Type } from "typebox";
import { flags, qq, text } from "./qq.ts";

export default function (pi: ExtensionAPI) {
  pi.registerTool({
    name: "operator_stage",
    label: "Stage for the operator",
    description:
      "Puts a command that only the operator should run (a login, sudo, a push, a deletion) in a pane on " +
      "the right, without running it. Give `command`, tell the operator, and end your turn. Later, give " +
      "`read` alone to see its state (staged, running, finished or abandoned), exit code and output.",
    promptSnippet: "Put an operator-only command in a pane without running it, or read that pane back",
    parameters: Type.Object({
      command: Type.Optional(Type.String({ description: "One line, with no control characters" })),
      note: Type.Optional(Type.String({ description: "What it does and why, shown to the operator" })),
      danger: Type.Optional(
        Type.String({ enum: ["low", "high"], description: "high, for what is hard to undo, asks once more" }),
      ),
      read: Type.Optional(Type.String({ description: "The pane that an earlier call returned" })),
    }),
    async execute(_id, { command, note, danger, read }, signal, _onUpdate, ctx) {
      if (!command === !read) throw new Error("Give either `command` or `read`.");
      const args = command ? [...flags({ danger, note }), "--", command] : flags({ read });
      const result = await qq(["stage", "--json", ...args], { cwd: ctx.cwd, signal });
      if (!result.pane && !result.state) throw new Error(result.reason);
      const staged = `Staged in pane ${result.pane}. It has not run. Read it back before you say that it has.`;
      return { content: text(command ? staged : JSON.stringify(result)), details: result };
    },
  });
}
