from pathlib import Path

import pytest

from textgraft.data.files.options import ReadOptions
from textgraft.data.files.spool import IN_MEMORY
from textgraft.data.files.text import decode
from textgraft.errors import UserError

ENGLISH = ["The soup was warm", "A kind waiter", "We will come back", "The bread was stale"]
RUSSIAN = ["Суп был тёплым", "Официант добрый", "Мы ещё вернёмся", "Хлеб был чёрствым"]
TURKISH = ["Çorba sıcaktı", "Garson çok hızlıydı", "Yine geleceğiz", "Ekmeğe şaşırdık"]
CHINESE = ["汤很热也很好喝", "服务员又快又热情", "我们很乐意再来", "面包又干又硬"]
JAPANESE = ["スープは温かかった", "店員は親切で速い", "また来たいです", "パンは固かった"]


def table(texts):
    return "text,label\n" + "".join(f"{text},a\n" for text in texts)


def decoded(content, **options):
    (scratch := IN_MEMORY.scratch()).append(content)
    return "".join(decode(scratch, Path("a.csv"), ReadOptions(**options)).blocks())


@pytest.mark.parametrize("character", "€£é’…½ßЖ中😊\xa0\u200b\ufffd\x1b\x07")
def test_utf_8_with_one_odd_character_is_exact(character):
    text = table([f"I was charged 5{character} for nothing"])
    assert decoded(text.encode()) == text


@pytest.mark.parametrize(
    ("texts", "encoding"),
    [
        (RUSSIAN, "cp1251"),
        (RUSSIAN, "koi8-r"),
        (RUSSIAN, "utf-16-le"),
        (TURKISH, "cp1254"),
        (CHINESE, "gbk"),
        (CHINESE, "utf-16"),
        (JAPANESE, "cp932"),
        (JAPANESE, "euc_jp"),
    ],
)
def test_code_pages_are_detected(texts, encoding):
    assert decoded(table(texts).encode(encoding)) == table(texts)


@pytest.mark.parametrize("texts", [["It’s fine", *ENGLISH[1:]], RUSSIAN, TURKISH, CHINESE])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_utf_8_with_a_broken_byte_is_refused_at_its_line(texts, encoding, line_end):
    content = table(texts).replace("\n", line_end).encode(encoding)
    with pytest.raises(UserError, match=r"a\.csv, line 5: the byte after"):
        decoded(b"\xe9,".join(content.rsplit(b",", 1)))


def test_a_named_encoding_is_obeyed():
    assert decoded("5€".encode(), encoding="cp1252") == "5â‚¬"
    with pytest.raises(UserError, match="line 2: the byte after 'caf' is not UTF-8"):
        decoded("text\ncafé\n".encode("cp1252"), encoding="utf-8")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_end_of_a_long_file_decides_its_encoding(encoding):
    text = table([*ENGLISH * 15_000, "The café’s crème brûlée"])
    assert decoded(text.encode(encoding)) == text


@pytest.mark.parametrize("repeats", [300, 15_000])
@pytest.mark.parametrize(
    ("texts", "encoding"),
    [
        (RUSSIAN, "cp1251"),
        (RUSSIAN, "utf-16-le"),
        (TURKISH, "cp1254"),
        (CHINESE, "gbk"),
        (JAPANESE, "cp932"),
        (JAPANESE, "iso2022_jp"),
    ],
)
def test_english_rows_do_not_hide_the_code_page_of_later_ones(texts, encoding, repeats):
    text = table([*ENGLISH * repeats, *texts])
    assert decoded(text.encode(encoding)) == text


def test_a_curly_quote_at_the_end_of_a_long_french_file_is_no_control_code():
    text = table([*["Le café était très bon", "Nous irons à Noël"] * 30_000, "C’est cher"])
    assert decoded(text.encode("cp1252")) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gbk"])
def test_a_long_file_is_not_judged_by_a_character_that_is_cut(encoding):
    text = table(CHINESE * 20_000)
    assert decoded(text.encode(encoding)) == text


def test_a_broken_byte_at_the_end_of_a_long_file_is_found():
    with pytest.raises(UserError, match="line 60002: the byte after 'caf' is not UTF-8"):
        decoded(table(RUSSIAN * 15_000).replace("\n", "\r\n").encode() + b"caf\xe9,a\r\n")
