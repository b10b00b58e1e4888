"""`aeke judge`, against simulated judges on loopback."""

import json
import math
import threading
from http.server import BaseHTTPRequestHandler

import numpy as np
import pytest

import aeke
from aeke.errors import InputError, UnavailableError
from aeke.evidence.judge.client import ClientConfig, JudgeClient
from aeke.evidence.judge.controls import draw_corruptions
from aeke.evidence.judge.prompts import Prompt, build_prompts, parse_answer
from aeke.evidence.judge.recalibration import compute_corrections
from aeke.evidence.judge.weight import estimate_weight
from aeke.graph.pool import SourcePool
from aeke.graph.stored import StoredGraph
from benchmarks.simulated_judge import build_completion, create_responder, get_fact, serve_judge
from tests.graphs import get_named_triples

KEY, YES = "key-1234567", '{"answer": "yes"}'


def test_answers_move_confidences_are_cached_and_are_never_verdicts(
    audited, tmp_path, cli, monkeypatch
):
    monkeypatch.setenv("AEKE_API_KEY", KEY)
    workspace, requests = audited.copy_workspace(tmp_path), []
    false_rows = {row for row in audited.rows if row[1] == "knows" and row[0].endswith("3")}
    judge = create_responder({*audited.rows} - false_rows, accuracy=1)

    def respond(request, authorization):
        requests.append((get_fact(request), authorization))
        return judge(request, authorization)

    def run_judge(*options):
        requests.clear()
        arguments = "--endpoint", endpoint, "--model", "m", "--top", 30, "--random", 300, "--json"
        ended = cli("judge", workspace, *arguments, *options)
        assert ended.code == 0, ended.err
        return json.loads(ended.out)

    before = aeke.open(workspace)
    sheet = before.sample(100, purpose="accuracy")
    with serve_judge(respond) as endpoint:
        planned = run_judge("--dry-run")
        assert (requests, len(planned["prompts"])) == ([], planned["requests"])
        assert run_judge()["version"] == 2
        assert (len(requests), {header for _, header in requests}) == (
            planned["requests"],
            {f"Bearer {KEY}"},
        )
        doubted = next(fact for fact, _ in reversed(requests) if fact in false_rows)
        assert (run_judge()["version"], requests) == (2, [])

        after = aeke.open(workspace)
        explanation = after.explain(*doubted)
        assert explanation.terms["model_labelled"] > 1
        assert explanation.confidence < before.explain(*doubted).confidence
        assert "model-labelled" in " ".join(explanation.reasons)
        assert (after.info()["verdicts"], after.info()["accuracy"]) == (0, None)
        assert after.clean(tmp_path / "clean.tsv").rows == len(audited.rows)

        added = ("person8", "lives_in", "city2")
        assert after.refresh(add=[added]).explain(*doubted).terms["model_labelled"] > 1
        assert run_judge("--dry-run")["requests"] == 1

    verdicts = [(*row, str(row not in false_rows).lower()) for row in get_named_triples(sheet)]
    accuracy = after.review(verdicts).accuracy
    assert (accuracy["judged"], accuracy["model_labelled"] >= 300) == (100, True)
    assert accuracy["low"] < 1 - len(false_rows) / len(audited.rows) < accuracy["high"]
    files = (file for file in workspace.rglob("*") if file.is_file())
    assert not any(KEY.encode() in file.read_bytes() for file in files)


def ask_server(respond, count=1, **options):
    with serve_judge(respond) as endpoint:
        client = JudgeClient(ClientConfig(endpoint, "m", **options))
        prompts = [Prompt(str(index), json.dumps({"fact": [index]})) for index in range(count)]
        return [reply for _, reply in sorted(client.ask_all(prompts))]


def test_refusals_and_malformed_answers_do_not_stop_the_others():
    responses = [
        build_completion(None, refusal="I cannot."),
        build_completion('{"answer": "maybe"}'),
        build_completion(None),
        (200, {"choices": []}),
        (500, {}),
        build_completion('{"answer": "unsure"}'),
        build_completion('Let me see.\n```json\n{"answer": "no"}\n```'),
    ]
    replies = ask_server(
        lambda request, _: responses[get_fact(request)[0]], len(responses), retries=0
    )
    statuses = "refused malformed malformed failed failed unsure answered"
    assert [reply.status for reply in replies] == statuses.split()
    assert [reply.score for reply in replies] == [None] * 6 + [1]


def test_a_rate_limit_is_retried_and_a_rejected_parameter_is_dropped():
    limits = [(429, {})] * 2

    def respond(request, _):
        if "response_format" in request:
            return 400, {}
        return limits.pop() if limits else build_completion(YES)

    assert [reply.score for reply in ask_server(respond, 2, concurrency=1, retries=2)] == [0, 0]


def test_the_budget_bounds_the_tokens():
    replies = ask_server(lambda *_: build_completion(YES), 20, budget=1000, concurrency=1)
    assert [reply.tokens for reply in replies] == [200] * 5


def test_a_server_that_never_answers_is_unavailable():
    is_done = threading.Event()
    with pytest.raises(UnavailableError, match="timed out"):
        ask_server(lambda *_: (is_done.wait(), build_completion(YES))[1], timeout=0.05, retries=0)
    is_done.set()


def test_a_rejected_key_is_not_shown_and_another_variable_is_not_sent(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "other-key")
    monkeypatch.setenv("MY_KEY", KEY)
    with pytest.raises(InputError, match=r"Bearer \*\*\*.*MY_KEY"):
        ask_server(lambda _, authorization: (401, {"error": authorization}), api_key_env="MY_KEY")
    with pytest.raises(InputError, match="Bearer none"):
        ask_server(lambda _, authorization: (401, {"error": authorization}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"endpoint": "no-scheme"}, "`endpoint` must be a URL"),
        ({"top": 0}, "Give a positive `top`"),
        ({"concurrency": 0}, "`concurrency` must be from 1"),
    ],
)
def test_a_bad_option_is_refused(audited, options, message):
    with serve_judge(lambda *_: (500, {})) as endpoint, pytest.raises(InputError, match=message):
        aeke.open(audited.workspace).judge(
            **{"endpoint": endpoint, "model": "m", "top": 1} | options
        )


def test_a_prompt_holds_names_neighbours_and_source_text_as_json_strings(tmp_path):
    name, text = 'Ann"], "fact": ["x', "Ann was born in Oslo, her father said."
    rows = [
        {"head": "a", "relation": "born_in", "tail": "o", "sentence": text, "owner": "private"},
        {"head": "o", "relation": "in", "tail": "n", "sentence": text[::-1], "owner": "private"},
    ]
    graph = StoredGraph(aeke.prepare_graph(rows, tmp_path, names=[("a", name)]).manifest)
    prompts = build_prompts(graph, graph.incidence.triples, np.arange(2), 3)
    expected = {"fact": [name, "born_in", "o"], "context": [["o", "in", "n"]], "source_text": text}
    assert expected in [json.loads(prompt.text) for prompt in prompts]


@pytest.mark.parametrize("triples_per_text", [1, 2])
def test_a_corrupted_control_cannot_be_told_by_the_words_of_its_text(tmp_path, triples_per_text):
    rows = []
    for n in range(40):
        facts = [(f"p{n}.", "born_in", f"c{n % 7}."), (f"p{n}.", "works_for", f"f{n % 5}.")]
        for fact in facts:
            stated = facts if triples_per_text == 2 else [fact]
            rows.append((*fact, " ".join(map(" ".join, stated))))
    records = [dict(zip(("head", "relation", "tail", "sentence"), r, strict=True)) for r in rows]
    graph, rng = (
        StoredGraph(aeke.prepare_graph(records, tmp_path).manifest),
        np.random.default_rng(0),
    )
    controls = draw_corruptions(graph, SourcePool.from_graph(graph.incidence, rng), 20, rng)
    prompts = [json.loads(prompt.text) for prompt in build_prompts(graph, *controls, 0)]
    assert len(prompts) == 20
    for prompt in prompts:
        assert {*prompt["fact"][::2]} <= {*prompt["source_text"].split()}
        assert " ".join(prompt["fact"]) not in prompt["source_text"]


def test_log_probabilities_give_a_graded_score():
    options = [{"token": t, "logprob": math.log(p)} for t, p in (("yes", 0.6), ("no", 0.2))]
    tokens = [{"token": '{"answer": "'}, {"token": "yes", "top_logprobs": options}, {"token": '"}'}]
    assert parse_answer(YES, tokens) == pytest.approx(0.25)


def simulate_answers(count, accuracy):
    """Return scores and labels in which exactly `accuracy` of each class is answered rightly."""
    is_false = np.arange(count) % 2 == 0
    return (is_false == (np.arange(count) < accuracy * count)) * 1.0, is_false


@pytest.mark.parametrize(("accuracy", "expected"), [(0.9, math.log(9)), (0.55, 0), (0.1, 0)])
def test_an_answer_s_term_is_its_likelihood_ratio_or_zero_for_a_poor_model(accuracy, expected):
    weight = estimate_weight(*simulate_answers(200, accuracy), np.zeros(200, bool))
    assert weight.compute_terms(np.array([0, 1.0])) == pytest.approx(
        [-expected, expected], rel=0.12
    )


def test_verdicts_overrule_the_controls():
    examples = map(np.append, simulate_answers(200, 0.95), simulate_answers(400, 0.5))
    assert 0 < estimate_weight(*examples, np.arange(600) >= 200).compute_range() < 1


def test_a_relation_whose_triples_are_often_denied_gets_its_own_error_rate():
    """With 90% right answers, 50% of denials mean that half are false, and 10% that none is."""
    indices = np.arange(2000)
    triples = np.column_stack([indices, indices % 2, indices % 2])
    is_denied = indices % 20 < np.where(indices % 2, 10, 2)
    corrected = -3 + compute_corrections(triples, np.full(2000, -3.0), is_denied, [0.1, 0.9])
    assert corrected[1] == pytest.approx(0, abs=0.1)
    assert corrected[0] < -3


def test_openai_custom_headers_are_not_sent(monkeypatch):
    monkeypatch.setenv("AEKE_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Key: private\nauthorization: Bearer private")
    received, parse_request = [], BaseHTTPRequestHandler.parse_request

    def record_headers(handler):
        is_parsed = parse_request(handler)
        received.extend(handler.headers.values())
        return is_parsed

    monkeypatch.setattr(BaseHTTPRequestHandler, "parse_request", record_headers)
    ask_server(lambda *_: build_completion(YES))
    assert f"Bearer {KEY}" in received
    assert "private" not in " ".join(received)


def test_a_prompt_has_the_cited_document_and_no_other_column(tmp_path):
    row = {"head": "Ann", "relation": "met", "tail": "Bob", "chunk_id": "c"}
    rows = [row | {"notes": "a private remark about this customer"}]
    documents = [{"id": "c", "text": "It rained. " * 200 + "Ann met Bob."}]
    graph = StoredGraph(aeke.prepare_graph(rows, tmp_path, documents=documents).manifest)
    [prompt] = build_prompts(graph, graph.incidence.triples, np.arange(1), 0)
    assert "Ann met Bob." in prompt.text
    assert "private" not in prompt.text
