"""The built-in parser's F1 on the held-out genres, also as raw text, and on MCTB's forum posts."""

import argparse
import os
from pathlib import Path

from textgraft import configs
from textgraft.data.parsing.builtin import BuiltinParser
from textgraft.data.parsing.treebank import load_treebank, read_documents
from textgraft.trainers.parser import score_parser
from textgraft.trainers.runtime.memory import tune_process


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--weights", help="a retrained head, in place of the one that ships")
    tune_process()
    parser = BuiltinParser(flags.parse_args().weights)
    bank = load_treebank(configs.load("english_parser").treebank)
    raw = [
        sentence.with_whole_compounds().without_final_stop()
        for genre in bank.test.values()
        for sentence in genre
    ]
    scores = score_parser(parser, bank.test)
    scores["all, no final stop, compounds whole"] = score_parser(parser, {"raw": raw})["raw"]
    forum = Path(os.environ["TEXTGRAFT_DATA"], "treebanks", "mctb", "forum.txt")
    posts = [sentence for document in read_documents(forum) for sentence in document]
    scores["mctb/forum, out of domain"] = score_parser(parser, {"forum": posts})["forum"]
    print(f"{'':36}{'sentences':>10}{'F1':>7}{'precision':>10}{'recall':>7}{'labelled F1':>12}")
    for name, score in scores.items():
        f1, precision, recall, labelled = (
            100 * score[key] for key in ("f1", "precision", "recall", "labelled_f1")
        )
        print(
            f"{name:36}{score['sentences']:10}{f1:7.1f}{precision:10.1f}{recall:7.1f}{labelled:12.1f}"
        )


if __name__ == "__main__":
    main()
