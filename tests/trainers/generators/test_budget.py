"""`generator.max_requests` holds for a whole command."""

import json

import pytest
from chat_server import completion, made, paraphrasing, source

from textgraft import UserError, hosts, launch
from textgraft.trainers.generators.budget import request_budget


@pytest.mark.slow
def test_the_cap_holds_across_the_folds_and_arms_of_compare(
    server, toy_model, toy_reviews, tmp_path
):
    server.answer = paraphrasing
    command = [
        *("compare", str(toy_reviews / "train.tsv"), f"--frozen-model={toy_model}"),
        *("--learner=frozen", "--methods=paraphrase,paraphrase+typo,typo"),
        *(f"--config.generator.endpoint={server.address}", "--config.generator.endpoint_model=big"),
        f"--workdir={tmp_path / 'run'}",
    ]

    def results(*flags):
        assert launch.main([*command, *flags]) == 0
        return json.loads((tmp_path / "run" / "results.json").read_text())

    stopped = results("--config.generator.max_requests=45")
    assert len(server.requests) == 45 and "frozen+typo" in stopped["methods"]
    assert ["cap of 45" in reason for reason in stopped["failed"].values()] == [True, True]
    assert not results()["failed"]
    asked = [str(request) for *_, request in server.requests]
    assert len(asked) == len(set(asked)) > 45


def test_train_keeps_to_the_cap_and_goes_on(server, toy_model, toy_reviews, tmp_path, capsys):
    server.answer = paraphrasing
    command = [
        *("train", str(toy_reviews / "train.tsv"), f"--model={toy_model}", "--learner=frozen"),
        *("--method=paraphrase", f"--workdir={tmp_path / 'run'}", "--config.generator.copies=2"),
        *(f"--config.generator.endpoint={server.address}", "--config.generator.endpoint_model=big"),
    ]
    assert launch.main([*command, "--config.generator.max_requests=45"]) == 2
    assert "cap of 45 requests" in capsys.readouterr().err and len(server.requests) == 45
    assert launch.main(command) == 0
    asked = [str(request) for *_, request in server.requests]
    assert len(asked) == len(set(asked)) == 80  # The fold that gives the score sends none.
    assert "the scored model had no copies from the endpoint" in capsys.readouterr().out


def test_two_methods_of_a_chain_share_the_cap(server):
    server.answer = lambda r: paraphrasing(r) if source(r) else completion(r)
    with pytest.raises(UserError, match="cap of 4 requests"):
        made(server, "gpt3mix+paraphrase", max_requests=4)
    assert len(server.requests) == 4


def test_retries_count(server):
    server.answer = lambda request: (503, {})
    with pytest.raises(UserError, match=r"cap of 3 requests\. The last got HTTP 503"):
        made(server, max_requests=3)
    assert len(server.requests) == 3


def test_a_server_that_is_down_gets_one_request_and_its_retries(server):
    server.answer = lambda request: (503, {})
    with pytest.raises(UserError, match="503"):
        made(server)
    assert len(server.requests) == 7


def test_each_call_has_its_own_budget_unless_one_is_open(server):
    for seed in (0, 1):
        assert len(made(server, seed=seed, max_requests=3)) == 3
    with request_budget():
        made(server, seed=2, max_requests=4)
        with pytest.raises(UserError, match="cap of 4"):
            made(server, seed=3, max_requests=4)
    assert len(server.requests) == 10


def test_hosts_divide_the_cap(server, monkeypatch):
    monkeypatch.setattr(hosts, "count", lambda: 3)
    for host in range(3):
        monkeypatch.setattr(hosts, "index", lambda host=host: host)
        with pytest.raises(UserError, match="cap of 5 requests"):
            made(server, seed=host, max_requests=5)
    assert len(server.requests) == 5
