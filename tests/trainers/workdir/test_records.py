import jax

import textgraft
from textgraft.trainers.workdir import records


def test_a_library_with_no_metadata_is_left_out_of_the_versions(monkeypatch):
    monkeypatch.setattr(records, "_LIBRARIES", ("never-installed", "jax"))
    versions = records.versions()
    assert versions.keys() == {"python", "textgraft", "jax"}
    assert (versions["textgraft"], versions["jax"]) == (textgraft.__version__, jax.__version__)
