"""The same rows with entities, in each form that people save them in."""

import csv
import io
import json
import re

from textgraft.data.entities import Entity

MARKED = {
    "book a table for [two](people) at [Casa Verde](place) on [Friday](day)": "book",
    "reserve [Blue Door](place) for [six](people) people please": "book",
    "is [the old mill](place) open on [Sunday](day)": "ask",
    "when does [Casa Verde](place) close on [Monday](day)": "ask",
}
TEXTS = [re.sub(r"\[|\]\(\w+\)", "", marked) for marked in MARKED]
INTENTS = list(MARKED.values())
ENTITIES = [
    ((17, 20, "people"), (24, 34, "place"), (38, 44, "day")),
    ((8, 17, "place"), (22, 25, "people")),
    ((3, 15, "place"), (24, 30, "day")),
    ((10, 20, "place"), (30, 36, "day")),
]
ENTITIES = [tuple(Entity(*entity) for entity in own) for own in ENTITIES]
TAGS = [
    "O O O O B-people O B-place I-place O B-day",
    "O B-place I-place O B-people O O",
    "O B-place I-place I-place O O B-day",
    "O O B-place I-place O O B-day",
]
TAG_NAMES = ["O", "B-day", "I-day", "B-people", "I-people", "B-place", "I-place"]
ROWS = list(zip(TEXTS, ENTITIES, TAGS, INTENTS, strict=True))


def mentions(text, entities):
    return [(text[start:end], name) for start, end, name in entities]


def jsonl(record):
    return "".join(json.dumps(record(*row)) + "\n" for row in ROWS)


def table(header, rows):
    csv.writer(out := io.StringIO()).writerows([header, *rows])
    return out.getvalue()


def conll(line="{word}\t{tag}", respell=str):
    sentences = []
    for text, _, tags, intent in ROWS:
        pairs = zip(text.split(), respell(tags).split(), strict=True)
        lines = [f"# intent = {intent}", *(line.format(word=w, tag=t) for w, t in pairs)]
        sentences.append("\n".join(lines) + "\n\n")
    return "".join(sentences)


def bioes(tags):
    tags = re.sub(r"B-(\w+\b)(?! I-)", r"S-\1", tags)
    return re.sub(r"I-(\w+\b)(?! I-)", r"E-\1", tags)


def prodigy(text, entities, _, intent):
    words = list(re.finditer(r"\S+", text))
    starts, ends = [w.start() for w in words], [w.end() for w in words]
    tokens = [
        {"text": w[0], "start": w.start(), "end": w.end(), "id": i} for i, w in enumerate(words)
    ]
    spans = [
        {
            "start": a,
            "end": b,
            "token_start": starts.index(a),
            "token_end": ends.index(b),
            "label": t,
        }
        for a, b, t in entities
    ]
    return {"text": text, "tokens": tokens, "spans": spans, "intent": intent, "answer": "accept"}


def studio_values(text, entities):
    return [{"start": a, "end": b, "text": text[a:b], "labels": [t]} for a, b, t in entities]


def studio(text, entities, _, intent):
    spans = [
        {"from_name": "ner", "type": "labels", "value": v} for v in studio_values(text, entities)
    ]
    choice = {"from_name": "intent", "type": "choices", "value": {"choices": [intent]}}
    annotations = [{"result": [*spans, choice], "was_cancelled": False}]
    return {"data": {"text": text}, "annotations": annotations, "predictions": [{"result": spans}]}


def rasa(text, entities, _, intent):
    spans = [{"start": a, "end": b, "value": text[a:b], "entity": t} for a, b, t in entities]
    return {"text": text, "intent": intent, "entities": spans}


def doccano(text, entities, _, intent):
    spans = [{"id": a, "label": t, "start_offset": a, "end_offset": b} for a, b, t in entities]
    relations = [{"from_id": spans[0]["id"], "to_id": spans[1]["id"], "type": "near"}]
    return {"text": text, "cats": [intent], "entities": spans, "relations": relations}


RASA = """\
version: "3.1"
nlu:
- intent: book
  examples: |
    - {}
    - {}
- synonym: Friday
  examples: |
    - fri
- intent: ask
  examples: |
    - {}
    - {}
- regex: zip
  examples: |
    - [0-9]{{5}}
""".format(*MARKED)

FILES = {
    "offsets.jsonl": jsonl(lambda t, e, _, i: {"text": t, "intent": i, "entities": e}),
    "offsets.csv": table(
        ["text", "intent", "spans"], [[t, i, [*map(tuple, e)]] for t, e, _, i in ROWS]
    ),
    "spacy.jsonl": jsonl(
        lambda t, e, _, i: [t, {"entities": e, "cats": {"ask": 0, "book": 0, i: 1}}]
    ),
    "doccano.jsonl": jsonl(lambda t, e, _, i: {"text": t, "label": e, "intent": i, "Comments": []}),
    "relations.jsonl": jsonl(doccano),
    "prodigy.jsonl": jsonl(prodigy),
    "studio.json": json.dumps([studio(*row) for row in ROWS]),
    "studio_min.json": json.dumps(
        [{"text": t, "label": studio_values(t, e), "intent": i} for t, e, _, i in ROWS]
    ),
    "rasa.json": json.dumps({"rasa_nlu_data": {"common_examples": [rasa(*row) for row in ROWS]}}),
    "tokens.jsonl": jsonl(
        lambda t, _, tags, i: {
            "tokens": t.split(),
            "pos": ["X" for _ in t.split()],
            "ner_tags": tags.split(),
            "intent": i,
        }
    ),
    "bio.csv": table(["text", "slots", "intent"], [[t, tags, i] for t, _, tags, i in ROWS]),
    "inline.csv": table(["text", "intent"], MARKED.items()),
    "nlu.yml": RASA,
    "tabs.conll": conll(),
    "four.txt": "-DOCSTART- -X- -X- O\n\n" + conll("{word} NN B-NP {tag}"),
    "tag_first.bio": conll("{tag}\t{word}"),
    "iob1.conll": conll(respell=lambda tags: tags.replace("B-", "I-")),
    "bare.conll": conll(respell=lambda tags: re.sub("[BI]-", "", tags)),
    "bioes.conll": conll(respell=bioes),
    "bilou.tsv": conll(respell=lambda tags: bioes(tags).replace("S-", "U-").replace("E-", "L-")),
}
