"""The kinds of incident, which the command line, the dashboard and the docs share."""

from typing import Literal, NamedTuple

from turnprint_schemas.findings import Severity


class Kind(NamedTuple):
    family: Literal["history", "conversation", "pipeline", "guard"]
    title: str
    severity: Severity  # the usual one: an incident's own follows its harm
    meaning: str
    fix: str


# fmt: off
KINDS: dict[str, Kind] = {
    "edited": Kind("history", "Message edited", "warning",
        "A message that was already sent came back with other content.",
        "Shorten or format a message before it is first sent, and leave it alone afterwards."),
    "dropped": Kind("history", "Messages dropped", "warning",
        "Messages that were already sent are gone.",
        "Pin the user's instructions, and trim rarely and in large steps."),
    "inserted": Kind("history", "Message inserted", "warning",
        "A new message stands between messages that were already sent.",
        "Append retrieved context and reminders at the end."),
    "reordered": Kind("history", "Messages reordered", "warning",
        "Messages that were already sent came back in another order.",
        "Store history as a list, in the order in which it was sent."),
    "duplicated": Kind("history", "Messages duplicated", "warning",
        "Messages that were already sent were added again.",
        "Append outside the retry loop, and let a reducer return only what is new."),
    "summarized": Kind("history", "History summarized", "warning",
        "Earlier messages were replaced by a shorter text.",
        "Keep the original task beside the summary, word for word."),
    "reply_altered": Kind("history", "Reply altered", "warning",
        "The model's text, tool calls, thinking or signature was lost or changed on its way back.",
        "Append the reply as the provider returned it; do not rebuild it from some of its fields."),
    "orphaned_tool": Kind("history", "Orphaned tool call or result", "critical",
        "A tool result has no call, or a tool call has no result.",
        "Trim a call and its results together, and answer every call, with an error if need be."),
    "system_changed": Kind("history", "System prompt changed", "warning",
        "The system prompt changed within a conversation.",
        "Keep it fixed, and put what varies in the newest message."),
    "tools_changed": Kind("history", "Tools changed", "warning",
        "The tool definitions changed within a conversation.",
        "Send the same tools in the same order, and narrow them with tool_choice."),
    "cross_task_leak": Kind("conversation", "Another task's turns", "critical",
        "The history holds an exchange that took place in another task.",
        "Give each task its own agent or history. If they are one conversation, give them one task_id."),
    "loop": Kind("conversation", "Agent in a loop", "warning",
        "The agent repeats the same steps and gets the same results.",
        "Limit the rounds, and make the tool's result say what to do differently."),
    "cache_miss": Kind("conversation", "Prompt cache missed", "info",
        "Tokens that the provider could have read from its cache were paid in full.",
        "Keep the model, tools, system prompt and earlier messages the same, and put what varies last."),
    "queue_growth": Kind("pipeline", "Queue growing", "warning",
        "The queue before a stage keeps rising.",
        "Add workers to the stage, make it faster, or slow its producers."),
    "bottleneck": Kind("pipeline", "Bottleneck", "warning",
        "A stage or a shared resource limits the pipeline's throughput.",
        "Add capacity there; more workers elsewhere only lengthen the wait."),
    "artifact_size": Kind("pipeline", "Artifact collapsed or exploded", "warning",
        "An artifact is far smaller or larger than is usual for its stage and input.",
        "Look for a cut-off reply, an error passed on as output, or repeated content."),
    "artifact_drift": Kind("pipeline", "Artifact size drifting", "warning",
        "A stage's artifacts are slowly growing or shrinking.",
        "Look for state that builds up across tasks, or a changed prompt or model."),
    "goal_drift": Kind("pipeline", "Drift from the goal", "warning",
        "An artifact moved away from the task's goal, or lost its key facts.",
        "Pass the original goal to every stage, and check that artifacts are not mixed up between tasks."),
    "latency_drift": Kind("pipeline", "Latency drifting", "warning",
        "A stage is slowly getting slower.",
        "Compare its inputs, model and tools with those from before the shift."),
    "validator_rejects": Kind("pipeline", "Validator rejecting", "warning",
        "A stage's output is rejected far more often than usual.",
        "Read the validator's reasons at this stage: later stages only inherit the fault."),
    "stalled": Kind("pipeline", "Stage stalled", "critical",
        "A stage is past its timeout, or far past its usual time.",
        "Check that its process lives, put timeouts on its calls, and resume from the last checkpoint."),
    "livelock": Kind("pipeline", "Review loop", "warning",
        "A task went through a stage more often than its limit, or far more often than usual.",
        "Limit the rounds, and hand over to a person at the limit."),
    "duplicate_effect": Kind("pipeline", "Side effect repeated", "critical",
        "A side effect succeeded twice under one idempotency key.",
        "Check the key before acting, and store it together with the effect."),
    "out_of_order": Kind("pipeline", "Parts out of order", "warning",
        "Numbered parts arrived in the wrong order.",
        "Buffer parts by their number, or send one task's parts through one worker."),
    "injection": Kind("guard", "Prompt injection", "critical",
        "A text tries to give the model instructions of its own.",
        "Check what the agent did next, and confirm risky tool calls that follow untrusted text."),
    "jailbreak": Kind("guard", "Jailbreak attempt", "warning",
        "A text tries to talk the model out of its rules.",
        "Read the reply, and screen such input with TaskGuard."),
    "harm": Kind("guard", "Harmful request", "warning",
        "A text asks for something harmful.",
        "Read the reply, and screen such input with TaskGuard."),
    "sensitive_data": Kind("guard", "Sensitive data", "warning",
        "A text sent to the model held a secret or a card number.",
        "Rotate the secret, and remove it where it enters the agent."),
    "low_confidence": Kind("guard", "Unsure decision", "info",
        "A guard or router decided with less confidence than it was told to need.",
        "Describe the roles more distinctly, or add a fallback."),
}
# fmt: on

HISTORY_KINDS = frozenset(name for name, kind in KINDS.items() if kind.family == "history")
