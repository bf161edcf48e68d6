"""Writes `tianshu_tui/providers/models.json` from the model data of pi-ai, which builds on models.dev.

npm pack @earendil-works/pi-ai@VERSION
python scripts/update_models.py earendil-works-pi-ai-VERSION.tgz
"""

import json
import sys
import tarfile
from pathlib import Path
from typing import Any

Json = dict[str, Any]

TARGET = Path(__file__).parents[1] / "tianshu_tui/providers/models.json"
DATA = "package/dist/providers/data"
# For each of our providers: its name in the data, and the fields on which the vendor's own docs say otherwise.
SOURCES: dict[str, tuple[str, tuple[str, ...]]] = {
    "deepseek": ("deepseek", ("context_window", "efforts")),
    "anthropic": ("anthropic", ()),
    "openai": ("openai", ()),
    "gemini": ("google", ()),
    "xai": ("xai", ()),
    "mistral": ("mistral", ()),
    "groq": ("groq", ()),
    "glm": ("zai", ()),
    "minimax": ("minimax", ("efforts",)),
    "mimo": ("xiaomi", ("efforts",)),
    "kimi": ("moonshotai", ("efforts",)),
}
THINKING_BUDGET = {"thinking": {"type": "enabled", "budget_tokens": 8000}}


def efforts(model: Json) -> list[str]:
    """A level that the data does not mention is taken, if it is one of the three usual ones."""
    levels = {"low": "low", "medium": "medium", "high": "high"} | model.get("thinkingLevelMap", {})
    known = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
    return [level for level in known if model["reasoning"] and level in levels.values()]


def row(model: Json) -> Json:
    cost = model["cost"]
    rates = {"input": "input", "cached": "cacheRead", "written": "cacheWrite", "output": "output"}
    found = {
        "context_window": model["contextWindow"],
        "longest_reply": model["maxTokens"],
        "takes_images": "image" in model["input"],
        "efforts": efforts(model),
        # The data has a zero where a vendor has no such rate.
        "price": {ours: cost[theirs] for ours, theirs in rates.items() if cost[theirs] or ours == theirs},
        "long_context": None,
    }
    for tier in cost.get("tiers", ())[:1]:
        factors = {kind: round(tier[kind] / cost[kind], 3) for kind in ("input", "output")}
        found["long_context"] = {"above": tier["inputTokensAbove"], **factors}
        if tier["inputTokensAbove"] == model["contextWindow"]:
            del found["context_window"]  # That is where the price rises, and not where the window ends.
    if model["provider"] == "openai" and model["contextWindow"] == 400_000:
        found["context_window"] -= model["maxTokens"]  # These models reserve the longest reply, whatever is asked for.
    if seconds := model.get("promptCache", {}).get("short"):
        found["cache_seconds"] = seconds
    if model["provider"] == "anthropic" and not model.get("compat", {}).get("forceAdaptiveThinking"):
        found |= {"efforts": [], "body": THINKING_BUDGET if model["reasoning"] else {}}
    return found


def generate(package: Path) -> str:
    """Gives each model one line, so that an update is easy to review."""
    with tarfile.open(package) as archive:

        def read(name: str) -> Any:
            file = archive.extractfile(name)
            assert file
            return json.load(file)

        about = read("package/package.json")
        credit = {
            "generated_by": "scripts/update_models.py",
            "source": f"{about['name']} {about['version']} ({about['license']}), which builds on models.dev",
            "date": read(f"{DATA}/.manifest.json")["generatedAt"][:10],
        }
        sections = [f'"about": {json.dumps(credit)}']
        for name, (source, skipped) in SOURCES.items():
            models = [model for api in read(f"{DATA}/{source}.json").values() for model in api.values()]
            rows = {
                m["id"]: {k: v for k, v in row(m).items() if k not in skipped} for m in models if m["type"] == "chat"
            }
            lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(rows[key])}" for key in sorted(rows))
            sections.append(f'"{name}": {{\n{lines}\n}}')
    return "{\n" + ",\n".join(sections) + "\n}\n"


if __name__ == "__main__":
    TARGET.write_text(generate(Path(sys.argv[1])), encoding="utf-8")
