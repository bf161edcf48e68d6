import json
from datetime import date, timedelta

import pytest

from tests.agent.test_spending import CODER, LARGE, age
from tests.support.model import say


def test_usage_adds_up_every_folder_by_day_project_and_model(tianshu, model, configure, home, project, tmp_path):
    configure(provider={"providers": {"scripted": {"models": [CODER, LARGE]}}})
    model.otherwise = say("Fine.")
    (other := tmp_path / "other").mkdir()
    assert "No stored session" in tianshu("usage").stdout

    def cost_of(*flags):
        return json.loads(tianshu(*flags, "--output-format", "json", "-p", "Hi").stdout)["usage"]["cost_usd"]

    old = cost_of()
    age(home, 3 * 86400)
    assert tianshu("--continue", "-p", "/fork").returncode == 0
    new = cost_of("-C", str(other), "--model", "large")

    report = json.loads(tianshu("usage", "--json").stdout)
    days = [str(date.today() - timedelta(3)), str(date.today())]
    names = {"day": days, "project": [str(project), str(other)], "model": ["scripted/coder", "scripted/large"]}
    for name, keys in names.items():
        costs = {row[name]: row["cost_usd"] for row in report[f"{name}s"]}
        assert costs == pytest.approx(dict(zip(keys, (old, new), strict=True)), abs=1e-6)
    assert report["total"]["requests"] == 2
    recent = tianshu("usage", "--days", "2").stdout
    assert str(other) in recent and days[0] not in recent and recent.endswith(f"${new:.2f}\n")
