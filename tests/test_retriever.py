"""What a Retriever does alike in memory and in a folder."""

import datetime
import pickle
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from texts import AWKWARD, Model, contents, names

import annpar
from annpar._rag import replica


@pytest.fixture
def model():
    return Model()


@pytest.fixture(params=["memory", "folder"])
def retriever(request, model, tmp_path):
    path = tmp_path / "a folder?#%41" if request.param == "folder" else None
    with annpar.Retriever(model, path, batch_size=100) as opened:
        model.take()
        yield opened


def test_hits_are_the_most_similar_with_their_scores(retriever, model):
    assert retriever.search("nothing yet") == []
    texts = names(300)
    ids = retriever.add(texts, [{"row": row} for row in range(300)])
    best = sorted(range(300), key=lambda row: -model.score("query", texts[row]))[:4]
    hits = retriever.search("query")
    assert [hit[:3] for hit in hits] == [(ids[row], texts[row], {"row": row}) for row in best]
    assert [hit.score for hit in hits] == pytest.approx(
        [model.score("query", texts[row]) for row in best], abs=1e-6
    )


def test_scores_span_0_to_1():
    retriever = annpar.Retriever(
        lambda texts: [[float(text) * 0.1, 0.7 * float(text)] for text in texts]
    )
    retriever.add(["3", "-1e-20", "1e15"])
    scores = [hit.score for hit in retriever.search("1")]
    assert scores == pytest.approx([1, 1, 0], abs=1e-6)
    assert all(0 <= score <= 1 for score in scores)


def test_it_agrees_with_a_dict(retriever, model, monkeypatch):
    monkeypatch.setattr(replica, "_LEAST_BACKLOG", 50)
    chance, expected = random.Random(0), {}
    for _ in range(150):
        ids, group = chance.sample(names(60, "id"), chance.randint(0, 8)), chance.randrange(4)
        in_group = {id for id, (_, metadata) in expected.items() if metadata["group"] == group}
        gone = set()
        match chance.randrange(6):
            case 0:
                gone = set(ids) & set(expected)
                assert retriever.remove(ids) == len(gone)
            case 1:
                gone = set(ids) & in_group
                assert retriever.remove(ids, where={"group": group}) == len(gone)
            case 2:
                gone = in_group
                assert retriever.remove(where={"group": group}) == len(gone)
            case _:
                rows = [
                    (f"text {chance.randrange(40)}", {"group": chance.randrange(4)}) for _ in ids
                ]
                assert retriever.add([row[0] for row in rows], [row[1] for row in rows], ids) == ids
                expected |= zip(ids, rows, strict=True)
        expected = {id: row for id, row in expected.items() if id not in gone}
        assert contents(retriever) == expected
        for hit in retriever.search("query", 100, {"group": {"$ne": group}}):
            assert hit.metadata["group"] != group
            assert hit.score == pytest.approx(model.score("query", hit.text), abs=1e-6)


def test_awkward_strings_come_back_unchanged(retriever):
    metadatas = [{f"k{text}": text, "all": [text], "in": {text: text}} for text in AWKWARD]
    assert retriever.add(AWKWARD, metadatas, AWKWARD) == AWKWARD
    for text, metadata in zip(AWKWARD, metadatas, strict=True):
        assert retriever.get(text) == (text, text, metadata)
        for where in ({f"k{text}": text}, {"all": text}, {"all": {"$gte": text, "$lte": text}}):
            assert [hit[:3] for hit in retriever.search(text, 50, where)] == [
                (text, text, metadata)
            ]
    assert retriever.remove("nul") == 1
    assert len(contents(retriever)) == len(AWKWARD) - 1


def test_a_stored_text_is_not_embedded_again(retriever, model):
    retriever.add(names(250) * 2, ids=names(500, "id"))
    assert [len(batch) for batch in model.batches] == [100, 100, 50]
    model.take()
    retriever.add(["text 1", "text 2", "new"], [{"a": 1}, None, None], ["id 1", "other", "id 2"])
    assert model.take() == ["new"]
    assert retriever.search("text 1", where={"a": 1})[0].score == pytest.approx(1)


def test_a_failed_add_changes_nothing_and_wastes_no_embedding(retriever, model, monkeypatch):
    retriever.add("old", ids="id 0")

    def fails_late(text, vector=model.vector):
        if text == "text 230":
            raise ConnectionError
        return vector(text)

    with monkeypatch.context() as patch, pytest.raises(ConnectionError):  # noqa: PT012
        patch.setattr(model, "vector", fails_late)
        retriever.add(names(250), ids=names(250, "id"))
    assert contents(retriever) == {"id 0": ("old", {})}
    model.take()
    retriever.add(names(250), ids=names(250, "id"))
    assert model.take() == names(250)[200:]


def test_input_in_the_forms_that_people_have(retriever):
    frame = pd.DataFrame({"text": ["a", "b"], "n": [1, 2], "x": [0.5, np.nan]}, index=["p", "q"])
    retriever.add(frame["text"], frame[["n", "x"]].to_dict("records"), frame.index)
    retriever.add((text for text in np.array(["c"])), [{"n": np.int8(3), "v": np.ones(2)}], ["r"])
    retriever.add("d", {"t": (1, 2), "ok": np.True_, "none": None}, "s")
    assert retriever.get(["r", "p", "s"]) == [
        ("r", "c", {"n": 3, "v": [1, 1]}),
        ("p", "a", {"n": 1, "x": 0.5}),
        ("s", "d", {"t": [1, 2], "ok": True, "none": None}),
    ]
    assert np.isnan(retriever.get("q").metadata["x"])
    assert retriever.ids(where={"n": {"$in": np.array([2, 3])}}) == ["q", "r"]
    assert retriever.add([]) == retriever.get([]) == []
    assert ("p" in retriever, "z" in retriever, 1 in retriever) == (True, False, False)


@pytest.mark.parametrize(
    "text_type",
    [pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int32(), pa.string())],
)
def test_arrow_columns_as_texts_ids_and_values(text_type):
    def column(*chunks):
        return pa.chunked_array([pa.array(chunk, text_type) for chunk in chunks])

    retriever, ids = annpar.Retriever(Model()), column(["p"], ["q", "r"])
    texts = column(["a", "b"], ["c"])
    assert retriever.add(texts, [{"own": id} for id in ids], ids) == ["p", "q", "r"]
    assert retriever.get(ids[1]) == ("q", "b", {"own": "q"})
    assert retriever.get(list(ids)) == retriever.get(ids.chunk(0)) + retriever.get(ids[1:])
    assert ids[0] in retriever
    assert retriever.search(texts[2], 1, {"own": {"$in": ids}})[0].id == "r"
    assert retriever.remove(ids[:2], where={"own": {"$ne": ids[0]}}) == 1
    with pytest.raises(TypeError, match="texts row 1 is None"):
        retriever.add(column(["a", None]))


def test_arrow_forms_of_metadata():
    plain = [{"n": n, "tags": ["x"] * n, "acl": {"level": f"level {n}"}} for n in range(2)]
    table = pa.Table.from_pylist(plain)
    maps = pa.array([row["acl"] for row in plain], pa.map_(pa.string(), pa.string()))
    structs = table.to_struct_array()
    forms = [table, table.to_batches()[0], structs, list(structs), table.set_column(2, "acl", maps)]
    for metadatas in forms:
        retriever = annpar.Retriever(Model())
        ids = retriever.add(["a", "b"], metadatas)
        assert [passage.metadata for passage in retriever.get(ids)] == plain
    assert retriever.get(retriever.add(["c", "d"], maps))[1].metadata == {"level": "level 1"}


LOOP = {}
LOOP["self"] = LOOP


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((["a", None],), TypeError, "texts row 1 is None"),
        (([b"a"],), TypeError, "texts row 0"),
        ((pd.DataFrame({"text": ["a"]}),), TypeError, "texts is a DataFrame"),
        (({"a", "b"}, None, ["x", "y"]), TypeError, "no order"),
        ((["a"], None, [1]), TypeError, "ids row 0 is 1; expected a string"),
        ((["a", "b"], None, ["x"]), ValueError, "ids has length 1; expected 2"),
        ((["a", "b"], None, "xy"), ValueError, "ids has length 1; expected 2"),
        ((["a", "b"], None, ["x", "x"]), ValueError, "rows 0 and 1 are both 'x'"),
        ((["a", "b"], {"k": 1}), ValueError, "metadatas has length 1"),
        ((["a"], ["k"]), TypeError, "metadatas row 0 is 'k'"),
        ((["a"], [{"k": {1: 2}}]), TypeError, "row 0: the key 1 is no string"),
        ((["a"], [{"k": datetime.date.min}]), TypeError, "row 0: .* is a date"),
        ((["a"], [{"k": 2**64}]), ValueError, "row 0: .* does not fit int64"),
        ((["a"], [LOOP]), ValueError, "holds itself"),
    ],
)
def test_bad_input_is_refused_before_embedding(retriever, model, arguments, error, message):
    with pytest.raises(error, match=message):
        retriever.add(*arguments)
    assert model.take() == []
    assert len(retriever) == 0


@pytest.mark.parametrize(
    ("vector", "message"),
    [
        (np.zeros(16), "texts row 1 is a zero vector"),
        (np.full(16, np.nan), "texts row 1 holds NaN"),
        (np.full(16, 1e300), "texts row 1 holds NaN or infinity"),
        (np.ones(8), "has 8 values; expected 16"),
        (np.ones((3, 16)), "3 dimensions"),
    ],
)
def test_a_bad_embedding_changes_nothing(retriever, model, vector, message):
    retriever.add("a", ids="x")
    good, model.vector = model.vector, lambda text: vector
    with pytest.raises(ValueError, match=message):
        retriever.add(["a", "b"], ids=["y", "x"])
    model.vector = good
    assert contents(retriever) == {"x": ("a", {})}


def test_other_refusals(retriever):
    retriever.add("a", ids="x")
    for call, error, message in [
        (retriever.remove, ValueError, "neither ids nor where"),
        (lambda: retriever.get(["x", "y"]), KeyError, "y"),
        (lambda: retriever.search(["a"]), TypeError, "expected a string"),
        (lambda: retriever.search("a", 0), ValueError, "k is 0"),
        (lambda: pickle.dumps(retriever), TypeError, "pickle"),
        (lambda: annpar.Retriever("model"), TypeError, "expected a function"),
        (lambda: annpar.Retriever(lambda texts: [[1]]).add(["a", "b"]), ValueError, "gave 1 vec"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert "1 passages in " in repr(retriever)
    retriever.close()
    assert "closed" in repr(retriever)
    with pytest.raises(ValueError, match="closed"):
        retriever.search("a")


def test_queries_can_have_their_own_embedding():
    model = Model()
    retriever = annpar.Retriever(model, embed_query=lambda texts: model([f"text {texts[0]}"]))
    retriever.add(names(20))
    assert retriever.search("7")[0].text == "text 7"


def test_the_bar_counts_texts(retriever, capsys):
    retriever.add(names(150), progress=True)
    assert "150/150" in capsys.readouterr().err
    retriever.add(names(150, "more"))
    assert capsys.readouterr().err == ""


def test_threads_see_each_write_whole(retriever, monkeypatch):
    monkeypatch.setattr(replica, "_LEAST_BACKLOG", 50)
    ids, done = names(10, "id"), threading.Event()
    retriever.add(ids, [{"shared": True}] * 10, ids)

    def write(name):
        for version in range(40):
            retriever.add([f"{name} {version}"] * 10, [{"shared": True}] * 10, ids)
            [own] = retriever.add(f"own {name} {version}")
            assert retriever.search(f"own {name} {version}", 1)[0].id == own

    def search():
        while not done.is_set():
            hits = retriever.search("query", 20, {"shared": True})
            assert sorted(hit.id for hit in hits) == ids
            assert len({hit.text for hit in hits}) in (1, 10)

    with ThreadPoolExecutor(4) as pool:
        searches = [pool.submit(search) for _ in range(2)]
        try:
            list(pool.map(write, "ab"))
        finally:
            done.set()
        for each in searches:
            each.result()
    assert len(contents(retriever)) == 90


def test_assert_recall_says_that_it_takes_no_retriever():
    with pytest.raises(TypeError, match="is a Retriever"):
        annpar.testing.assert_recall(annpar.Retriever(lambda texts: [[1.0]] * len(texts)), ["a"])
