import pytest

import textgraft
from textgraft import configs
from textgraft.trainers.loop.loader import Loader


@pytest.mark.parametrize("method", ["cbert", "contextual", "gpt2_context"])
def test_samples_whose_longest_rows_differ_need_no_other_programs(
    toy_model, toy_decoders, monkeypatch, method
):
    batch, shapes = Loader.__call__, []

    def first_only(self, step):
        shapes.append(batch(self, step).ids.shape)
        raise KeyboardInterrupt

    monkeypatch.setattr(Loader, "__call__", first_only)
    name = {"cbert": toy_model, "gpt2_context": toy_decoders["gpt2"]}.get(method)
    generator = configs.GeneratorConfig(name=name, batch_size=4, hidden=16)
    for words in (3, 11):
        texts = ["film " * words, "good plot"]
        with pytest.raises(KeyboardInterrupt):
            textgraft.augment_data(texts, ["a", "b"], method=method, generator=generator)
    assert shapes[0] == shapes[1]
