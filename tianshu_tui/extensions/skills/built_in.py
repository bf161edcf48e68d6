"""The skills that come with Tianshu. They are not files, so that a start without any needs no YAML parser."""

from tianshu_tui.extensions.documents import Document

_WRITING_PLANS = """\
Write a plan that someone who has not seen this conversation could carry out. Change no code meanwhile.
1. Read the code that the change touches, its callers and its tests. Name only paths and symbols that you have seen.
2. State the goal as behaviour that can be observed, and say what is out of scope.
3. Where designs really differ, pick one and give the reason in a sentence. Ask only about what is the user's to decide.
4. List steps that each leave the project working, the riskiest first. For each give the files, the change, and the \
command that proves it, with the result to expect.
5. Mark the steps that are independent, and any that is hard to undo, such as a migration.
6. Check that each requirement has a step, and drop each step that serves none.
Give the plan as your answer, with a checkbox for each step. Save it to a file only if asked."""

_EXECUTING_PLANS = """\
1. Read the whole plan and check it against today's code. Raise what no longer fits before you start.
2. Run the relevant tests once, so that you know which failures were there before you.
3. Put the steps in the todo list. Take one at a time: make the change, run the step's check, read the output.
4. A step is done only when its check passes. Then tick it, in the plan's file too if there is one.
5. Adapt to small surprises and note them. Stop and ask if the design must change, the scope must grow, or a check \
still fails after three different attempts.
6. At the end run all the checks, and read the whole diff for leftovers.
Report the steps done, each departure from the plan with its reason, and what was not checked."""

_SUBAGENTS = """\
A subagent knows nothing of this conversation and costs requests of its own. Delegate only work that is large and \
separable; do the rest yourself, and all of it if you have no `delegate` tool.
1. Settle shared interfaces first. Then cut the work so that no two orders change the same file.
2. Make each order complete: the goal, the files that it owns, the facts that you have found, what to leave alone, the \
command that proves it, and what to report.
3. Send independent orders in one call, and dependent ones after the results that they need.
4. A report is a claim. Read the diff and run the check yourself, first for what was asked, then for quality.
5. Have risky work reviewed by a fresh subagent that gets the requirement and the diff, but not the author's reasoning.
6. If an order fails, add what it lacked and send it once more; after that, do it yourself.
Finish by running the tests over the combined result."""

_HARNESS_TESTING = """\
1. Script only the model, as a local server that speaks the provider's protocol and records requests. Keep the client, \
loop, tools and files real, in a temporary home and project with no real keys.
2. Make the server strict: reject what the provider would, such as a call without its result.
3. Assert on three things: what the model was sent, what the user saw, and what is on disk.
4. Cover the bad days: invalid arguments, an unknown tool, a refused approval, a stream cut in mid-call, a rate limit, \
an overflow, huge output, an interrupt at each stage, a kill and resume, a model that never stops.
5. Check invariants over seeded random sequences: each call has one result, nothing runs twice or unapproved, and each \
request extends the last.
6. Wait for conditions, never for durations. Break the code once to see each new test fail.
A scripted model tests the harness, not the prompt. Judge prompts with a real model over repeated runs, and report the \
spread."""

_RESEARCH_SPEC = """\
Turn an open question into a decision that can be built. Change no product code meanwhile.
1. Write down the decision to make, the constraints, and what evidence would settle it.
2. Look in the project first, then in primary sources for the versions in use: installed source, official docs, \
changelogs.
3. Compare two or three real options, the smallest possible change among them, by the same criteria.
4. Try the assumption that would hurt most if wrong, in a throwaway experiment. Keep its command and result.
5. Mark each claim as measured, read (with its path or URL) or assumed. Stop when more reading would not change the \
choice.
Write the spec in about a page: the problem, the recommendation, rejected options and why, interfaces and behaviour on \
failure, acceptance checks that can be run, and open questions."""

BUILT_IN = (
    Document("writing-plans", "Plan a large change", _WRITING_PLANS),
    Document("executing-plans", "Carry out a written plan", _EXECUTING_PLANS),
    Document("subagent-driven-development", "Split big work among subagents", _SUBAGENTS),
    Document("agent-harness-testing", "Test an LLM agent's loop", _HARNESS_TESTING),
    Document("research-spec", "Research options, write a spec", _RESEARCH_SPEC),
)
