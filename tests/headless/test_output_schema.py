import json

import pytest

from tests.support.model import say

SCHEMA = {"type": "object", "properties": {"bugs": {"type": "integer"}}, "required": ["bugs"]}


@pytest.fixture
def run(tianshu, project):
    def with_schema(*flags, schema=SCHEMA):
        (project / "schema.json").write_text(json.dumps(schema), encoding="utf-8-sig")
        return tianshu("--output-schema", "schema.json", *flags, "-p", "Count")

    return with_schema


def test_an_answer_that_does_not_fit_is_sent_back_and_stdout_is_only_json(run, model):
    model.will(say("There are two."), say('{"bugs": "2"}'), say('Here:\n```json\n{"bugs": 2, "in": "天\x9b"}\n```'))
    done = run()
    assert (done.returncode, json.loads(done.stdout)) == (0, {"bugs": 2, "in": "天\x9b"})
    assert '"required":["bugs"]' in "".join(model.requests[0].user_texts) and model.prefix_breaks == 0
    assert "at $.bugs, '2' is not of type 'integer'" in model.requests[2].prompt


def test_an_answer_that_never_fits_fails_the_run_and_is_not_printed(run, model):
    model.otherwise = say('{"bugs": NaN}')
    done = run("--output-format", "json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["answer"], "not JSON" in result["error"], len(model.requests)) == (1, "", True, 3)


def test_a_bad_schema_is_named_and_a_reference_is_not_fetched(run, model):
    done = run(schema={"type": "thing"})
    assert (done.returncode, "not a JSON Schema: at $.type" in done.stderr, model.requests) == (1, True, [])
    model.will(say("{}"))
    done = run(schema={"$ref": f"{model.url}/models"})
    assert (done.returncode, done.stdout, "which is not in its file" in done.stderr) == (1, "", True)
