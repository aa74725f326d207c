import asyncio
import random
import threading

import pytest

from gateway import clock
from gateway.protocol.encoding import wire
from gateway.protocol.errors import McpError
from gateway.search import entries, vectors
from gateway.search.documents import SearchText
from gateway.search.model import Model
from gateway.search.searcher import Searcher
from tests.support import until


@pytest.fixture
async def searcher():
    searcher = Searcher()
    yield searcher
    await searcher.close()


def listing(described, *others):
    listed = [{"name": name, "description": text} for name, text in described.items()]
    return wire.Encoded(wire.encode([*listed, *others]))


async def found(searcher, listed, query, **options):
    return [wire.value(raw)["name"] for raw in await searcher.search(listed, query, **options)]


def counted(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or real(*given))
    return calls


CATALOG = {
    "fs__readTextFile": "Reads from the disk.",
    "fs__list": "Lists the entries of a directory.",
    "gh__forkRepository": "Makes a copy on GitHub.",
    "cv__edit": "Améliore un RÉSUMÉ à Łódź, in der Straße.",
    "zh__one": "在数据库中搜索用户",
    "zh__two": "发送电子邮件",
    "ja__one": "カレンダーに予定を追加します",
    "th__one": "ค้นหาเที่ยวบินราคาถูก",
    "ko__one": "날씨를 알려줍니다",
    "hi__one": "मौसम की जानकारी",
    "ru__one": "Отправить Письмо",
    "home__turn_off": "Switches a light.",
    "home__turn_on": "Switches a light.",
}


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("text files", "fs__readTextFile"),
        ("listing directories", "fs__list"),
        ("github", "gh__forkRepository"),
        ("repo", "gh__forkRepository"),
        ("g", "gh__forkRepository"),
        ("listin", "fs__list"),
        ("resume", "cv__edit"),
        ("re\u0301sume\u0301", "cv__edit"),
        ("lodz", "cv__edit"),
        ("STRASSE", "cv__edit"),
        ("\uff47\uff49\uff54\uff48\uff55\uff42", "gh__forkRepository"),
        ("搜索用户", "zh__one"),
        ("邮件", "zh__two"),
        ("予定", "ja__one"),
        ("เที่ยวบิน", "th__one"),
        ("날씨", "ko__one"),
        ("मौसम", "hi__one"),
        ("письмо", "ru__one"),
        ("turn the light on", "home__turn_on"),
        ("turn the light off", "home__turn_off"),
    ],
)
async def test_the_best_match_comes_first(searcher, query, first):
    assert (await found(searcher, listing(CATALOG), query))[0] == first


@pytest.mark.parametrize("query", ["zebra", "the zebra of a", "*", '"(', "\0"])
async def test_what_shares_no_telling_word_is_not_found(searcher, query):
    assert await found(searcher, listing(CATALOG), query) == []


async def test_a_blank_query_gives_the_list_and_a_huge_one_is_refused(searcher):
    assert await found(searcher, listing(CATALOG), " ", limit=2) == list(CATALOG)[:2]
    assert await found(searcher, listing({}), "file") == []
    with pytest.raises(McpError, match="2,000 characters"):
        await found(searcher, listing(CATALOG), "x" * 2001)


async def test_an_exact_name_beats_any_score(searcher):
    long = "with many other words " * 20
    listed = listing({"a__get_all": "get a get", "b__get": long, "a__Get": long, "a__get": long})
    assert (await found(searcher, listed, "a__get"))[:2] == ["a__get", "a__Get"]
    assert await found(searcher, listed, "get") == ["b__get", "a__get", "a__Get", "a__get_all"]
    assert await found(searcher, listed, " B__GET ", limit=1) == ["b__get"]


@pytest.mark.parametrize("query", ["list directory", "listDirectory", "List-Directory"])
async def test_a_name_is_exact_however_its_words_are_joined(searcher, query):
    listed = listing({"a__list_directories": "List directory", "a__list_directory": "Shows files"})
    assert (await found(searcher, listed, query))[0] == "a__list_directory"


async def test_titles_and_arguments_are_searched_but_count_less(searcher):
    listed = listing(
        {},
        {"name": "a", "inputSchema": {"properties": {"x": {"description": "Branch"}, "y": True}}},
        {"name": "b", "arguments": [{"name": "branch"}]},
        {"name": "c", "annotations": {"title": "Branch"}},
        {"name": "d", "description": 7},
    )
    first, *rest = await found(searcher, listed, "branch")
    assert (first, set(rest)) == ("c", {"a", "b"})


async def test_other_lists_never_change_an_order(searcher, monkeypatch):
    monkeypatch.setattr(entries, "_MOST_SPARE", 10)
    draw = random.Random(1)
    words = ["alpha", "alphabet", "beta", "gamma", "delta", "deltas", "the", "omega"]

    def text():
        return " ".join(draw.choices(words, k=draw.randint(1, 6)))

    pool = {f"t{number}": text() for number in range(200)}
    kept = listing(dict(list(pool.items())[:20]))
    for _ in range(30):
        for listed in (listing(dict(draw.sample(sorted(pool.items()), 20))), kept):
            query = text()
            alone = await found(Searcher(), listed, query)
            assert await found(searcher, listed, query) == alone
            assert await found(searcher, listed, query, limit=3) == alone[:3]
    assert len(searcher._entries) < 100


async def test_a_rare_word_is_found_whatever_the_model_makes_of_it(searcher, model_folder):
    listed = listing({**{f"t{n}": "automobile" for n in range(9)}, "hire": "Hertz car, weather"})
    model = str(model_folder)
    assert await found(searcher, listed, "hertz car", limit=2, model=model) == ["hire", "t0"]


async def test_a_change_redoes_only_what_changed(searcher, model_folder, monkeypatch):
    model = str(model_folder)
    searcher.configure("__", [model])
    await found(searcher, listing(CATALOG), "file", model=model)
    indexed = counted(monkeypatch, SearchText, "weights")
    embedded = counted(monkeypatch, Model, "embed")
    changed = listing(CATALOG | {"fs__list": "rain"})
    assert await found(searcher, changed, "weather", limit=1, model=model) == ["fs__list"]
    assert len(indexed) == 1
    assert [text for _, text in embedded] == ["fs list: rain", "weather"]


async def test_a_short_list_does_not_wait_for_a_long_one(searcher):
    await found(searcher, listing({}), "")
    many = listing({f"t{number}": f"word{number}" for number in range(3000)})
    long = asyncio.create_task(found(searcher, many, "word2999"))
    await asyncio.sleep(0)
    assert await found(searcher, listing({"a": "disk"}), "disk") == ["a"]
    assert not long.done()
    assert (await long)[0] == "t2999"


async def test_words_serve_while_a_long_list_is_embedded(searcher, model_folder, monkeypatch):
    model, listed = str(model_folder), listing({"a": "rain", "b": "car"})
    searcher.configure("__", [model])
    await searcher.models[model].settled()
    go, embed = threading.Event(), Model.embed
    monkeypatch.setattr(Model, "embed", lambda *given: go.wait(30) and embed(*given))
    monkeypatch.setattr(vectors, "_WORTH_WAITING", 1)
    assert await found(searcher, listed, "car", model=model) == ["b"]
    assert await found(searcher, listed, "automobile", model=model) == []
    go.set()
    await until(lambda: found(searcher, listed, "automobile", model=model))
    assert await found(searcher, listed, "automobile", limit=1, model=model) == ["b"]


async def test_a_model_that_fails_is_named_and_tried_again(
    searcher, model_folder, monkeypatch, caplog
):
    model, listed = str(model_folder.with_name("later")), listing({"a": "rain", "b": "car"})
    searcher.configure("__", [model])
    assert await found(searcher, listed, "car", model=model) == ["b"]
    assert "did not load: it needs tokenizer.json" in caplog.text
    model_folder.rename(model)
    now = clock.now
    monkeypatch.setattr(clock, "now", lambda: now() + 61)
    await until(lambda: found(searcher, listed, "automobile", model=model))
    assert searcher.models[model].state == "ready"
