import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_the_tests_do_not_depend_on_the_name_of_the_checkout(request):
    (root,) = (node for node in request.node.listchain()[1:] if node.path == ROOT)
    assert not isinstance(root, pytest.Package)  # Which would be imported by that name.


@pytest.mark.peers
def test_the_wheel_holds_one_package_and_parses_its_demo_data_elsewhere(tmp_path, hub_model):
    hub_model("google-bert/bert-base-uncased")
    left_out = shutil.ignore_patterns(".*", "runs", "build", "*.egg-info", "__pycache__")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=left_out)
    build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", tmp_path, source]
    subprocess.run(build, check=True)
    (path,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(path) as wheel:
        names = {name for name in wheel.namelist() if ".dist-info/" not in name}
        wheel.extractall(tmp_path / "site")
    packages = ("augment", "configs", "data", "models", "trainers")
    files = [*source.glob("*.py*"), *(f for name in packages for f in (source / name).rglob("*.*"))]
    assert names - {"textgraft/py.typed"} == {f"textgraft/{f.relative_to(source)}" for f in files}

    script = "import textgraft.launch as launch; print(launch.__file__); exit(launch.main())"
    rows = tmp_path / "site/textgraft/data/demo/dev.tsv"
    output = subprocess.check_output(
        [sys.executable, "-c", script, "parse", rows, "--out", "out.jsonl"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        text=True,
    )
    assert output.startswith(str(tmp_path / "site"))
    parses = list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))
    assert len(parses) == 60 and all(parse["spans"] for parse in parses)
