"""The manual's commands and links, as a reader who follows all of them would meet them."""

import collections
import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    ROOT / "CHANGELOG.md",
    *sorted(ROOT.glob("docs/*.md")),
]


def commands(page):
    text = "".join(re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.S))
    lines = re.findall(r"^python launch\.py (.*)", text.replace("\\\n", ""), re.M)
    return [shlex.split(line, comments=True) for line in lines]


def workdir(words):
    """Where a command trains, if it does. A comparison's workdir may take several commands."""
    if words[0] == "train" and "--overwrite" in words:
        return None
    if given := re.search(r"--workdir[= ](\S+)", " ".join(words)):
        return None if words[0] == "compare" else given[1]
    if words[0] == "train":
        return f"runs/train_{Path(words[1]).stem}"
    return words[0].replace("--config=", "runs/") if words[0].startswith("--config=") else None


def test_no_two_runs_ask_for_the_same_workdir():
    runs = collections.defaultdict(set)
    for words in (words for page in PAGES for words in commands(page)):
        if folder := workdir(words):
            runs[folder].add(shlex.join(words))
    assert "runs/treemix_sst2" in runs
    assert {folder: asked for folder, asked in runs.items() if len(asked) > 1} == {}


def test_links_lead_to_files_and_headings_that_exist():
    def anchors(path):
        headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
        return {re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in headings}

    broken = []
    for page in PAGES:
        prose = re.sub(r"`[^`\n]+`", "code", page.read_text("utf-8"))  # It may mark an entity.
        links = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose)
        for name, anchor in links:
            path = page.parent / name if name else page
            if not path.exists() or (anchor and anchor not in anchors(path)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []


def test_the_manual_is_short_enough_to_read():
    """Words are counted as `wc -w` counts them. The changelog is no part of the manual."""
    pages = [page for page in PAGES if page.name != "CHANGELOG.md"]
    words = {page.name: len(page.read_text("utf-8").split()) for page in pages}
    assert sum(words.values()) < 21_000, words
