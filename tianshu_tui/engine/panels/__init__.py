"""The cockpit's panels, one a file, in the order of their tabs."""

from tianshu_tui.engine.panels import cache, context, jobs, mcp, model, safety, subagents, summary, trace, verify
from tianshu_tui.engine.panels.panel import Panel

PANELS: dict[str, type[Panel]] = {
    "summary": summary.SummaryPanel,
    "cache": cache.CachePanel,
    "context": context.ContextPanel,
    "trace": trace.TracePanel,
    "verify": verify.VerifyPanel,
    "safety": safety.SafetyPanel,
    "model": model.ModelPanel,
    "subagents": subagents.SubagentsPanel,
    "jobs": jobs.JobsPanel,
    "mcp": mcp.McpPanel,
}
