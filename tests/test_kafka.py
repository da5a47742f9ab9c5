"""`annpar.kafka.consume`, against a real broker and a dict."""

import base64
import itertools
import json
import os
import pickle
import random
import re
import signal
import subprocess
import threading
import time
from contextlib import closing

import numpy as np
import pytest
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import AclBinding, NewPartitions
from examples import examples
from helpers import ROOT, VARIANTS, check, run, sample, script
from hypothesis import example, given
from hypothesis import strategies as st

import annpar
from annpar._kafka import bookmarks, compaction, messages, topic
from annpar.kafka import BadMessageError, LostMessagesError, consume
from bench import kafka_broker, streaming

DIM = 24
VECTORS = sample(3000, DIM)
NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with kafka_broker.running(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


class Log:
    """A topic, and the dict that a replay of it gives."""

    def __init__(self, broker, partitions=3, config=None):
        self.broker, self.name, self.replay = broker, f"topic-{next(NUMBERS)}", {}
        broker.create(self.name, partitions, config)
        self.producer = broker.producer()

    def send(self, key, value, **options):
        self.producer.produce(self.name, value, key, **options)
        assert self.producer.flush(60) == 0

    def churn(self, count, seed=0, ids=300):
        draw = random.Random(seed)
        for _ in range(count):
            id, vector = draw.randrange(-5, ids), draw.choice(VECTORS)
            value = draw.choice([vector.tobytes(), vector.tobytes(), str(vector.tolist()), None])
            self.producer.produce(self.name, value, str(id))
            self.replay[id] = vector
            if value is None:
                del self.replay[id]
        assert self.producer.flush(60) == 0

    def consume(self, index, **options):
        return consume(index, self.name, self.broker.config, **options)

    def drain(self, index, **options):
        with self.consume(index, **options) as consumer:
            consumer.catch_up(60)
        return index

    def assert_replayed(self, index):
        assert index.ids().tolist() == sorted(self.replay)
        np.testing.assert_array_equal(index.get(list(self.replay)), list(self.replay.values()))


def saved_and_loaded(index, path):
    index.save(path)
    return annpar.load(path)


@pytest.fixture
def log(broker):
    return Log(broker)


@pytest.fixture
def line(broker):
    return Log(broker, partitions=1)


@pytest.mark.parametrize("kind", ["graph", "pq", "cuda-flat"])
def test_an_index_follows_the_topic(kind, log):
    index = VARIANTS[kind].new(DIM)
    log.churn(1000)
    with log.consume(index) as consumer:
        consumer.catch_up(60)
        log.assert_replayed(index)
        log.churn(300, seed=1)
        consumer.catch_up(60)
        assert (consumer.lag(), sum(consumer.offsets().values())) == (0, 1300)
        log.assert_replayed(index)
    check(index)
    with pytest.raises(ValueError, match="closed"):
        consumer.lag()


def test_every_saved_form_resumes_where_it_was(log, tmp_path):
    log.churn(200)
    index = log.drain(annpar.Index(DIM), checkpoint=tmp_path / "checkpoint")
    index.save(tmp_path / "own")
    copies = [annpar.load(tmp_path / "checkpoint"), annpar.load(tmp_path / "own", mmap=True)]
    log.churn(50, seed=1)
    for copy in (index, pickle.loads(pickle.dumps(index)), *copies):
        keys = []
        log.drain(copy, key_decoder=lambda key, keys=keys: keys.append(key) or int(key))
        assert len(keys) == 50
        log.assert_replayed(copy)


def test_20_kills_and_a_restart_of_the_broker_lose_nothing(log, broker, tmp_path):
    """A parent that has imported all forks each consumer, which then starts at once."""
    code = f"""
        import os, annpar.kafka
        for _ in sys.stdin:
            if not (child := os.fork()):
                index = annpar.load("index") if os.path.exists("index") else annpar.Index({DIM})
                consumer = annpar.kafka.consume(
                    index, {log.name!r}, {broker.config!r},
                    checkpoint="index", checkpoint_seconds=0.01,
                )
                print(os.getpid(), sum(consumer.offsets().values()), flush=True)
                consumer.join()
            assert os.waitpid(child, 0)[1] == 9
        """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    resumed_at, pause = [], random.Random(0)
    with subprocess.Popen(script(code), cwd=tmp_path, **pipes) as parent:
        for turn in range(20):
            log.churn(500, seed=turn, ids=2000)
            print(file=parent.stdin, flush=True)
            pid, offset = map(int, parent.stdout.readline().split())
            try:
                resumed_at.append(offset)
                if turn == 10:
                    broker.kill()
                    broker.start()
                for part in range(pause.randrange(12)):
                    log.churn(100, seed=f"{turn} {part}", ids=2000)
                    time.sleep(0.02)
            finally:
                os.kill(pid, signal.SIGKILL)
    assert parent.returncode == 0
    assert resumed_at == sorted(resumed_at)
    assert len(set(resumed_at)) > 1
    log.assert_replayed(index := log.drain(annpar.load(tmp_path / "index")))
    check(index)


def test_a_consumer_waits_for_the_broker_to_return(log, broker):
    with log.consume(index := annpar.Index(DIM), timeout=2) as consumer:
        log.churn(200)
        broker.kill()
        try:
            with pytest.raises(ConnectionError, match=f"{broker.address} gave no answer"):
                consumer.lag()
            with pytest.raises(TimeoutError, match="gave no answer"):
                consumer.catch_up(0.1)
        finally:
            broker.start()
        log.churn(200, seed=1)
        consumer.catch_up(60)
    log.assert_replayed(index)


BAD = [
    (None, VECTORS[0].tobytes(), "no key"),
    (b"user-abc", VECTORS[0].tobytes(), "an integer as text"),
    (b"1_1", None, "an integer as text"),
    (b"1.5", None, "an integer as text"),
    (str(2**63), VECTORS[0].tobytes(), "does not fit int64"),
    (b"1", b"", "has 0 bytes; expected 96 bytes"),
    (b"1", np.float64(VECTORS[0]).tobytes(), "has 192 bytes"),
    (b"1", np.full(DIM, np.nan, np.float32).tobytes(), "NaN"),
    (b"1", b"[1, 2]", "has 2 dimensions; expected 24"),
    (b"1", str(VECTORS[0].tolist())[: 4 * DIM], "no JSON"),
    (b"1", json.dumps({"vector": [1] * DIM}).ljust(4 * DIM), "is a dict"),
    (b"1", json.dumps(["1"] * DIM), "strings"),
    (b"1", b"null", "NoneType"),
    (b"1", b"[" * 100_000, "recursion"),
]


def test_bad_messages_go_to_the_callback(line):
    for key, value, _ in BAD:
        line.churn(3)
        line.send(key, value)
    errors = []
    line.assert_replayed(line.drain(annpar.Index(DIM), on_error=errors.append))
    assert [(error.partition, error.offset) for error in errors] == [
        (0, 4 * n + 3) for n in range(len(BAD))
    ]
    for error, (*_, reason) in zip(errors, BAD, strict=True):
        assert reason in str(error)
        assert error.__cause__
    assert str(pickle.loads(pickle.dumps(errors[1]))) == str(errors[1])
    assert errors[1].key == b"user-abc"


def test_with_no_callback_it_stops_in_front_of_a_bad_message(line, tmp_path, caplog):
    line.churn(50)
    line.send(b"x", None)
    line.send(b"7000", VECTORS[0].tobytes())
    index, path = annpar.Index(DIM), tmp_path / "index"
    for _ in range(2):
        consumer = line.consume(index, checkpoint=path)
        for call in (consumer.join, consumer.catch_up, consumer.lag, consumer.close):
            with pytest.raises(BadMessageError, match="offset 50 of partition 0"):
                call()
        line.assert_replayed(index := annpar.load(path))
    assert "has stopped" in caplog.text
    with pytest.raises(ZeroDivisionError):
        line.consume(index, on_error=lambda error: 1 / 0).join()
    assert 7000 in line.drain(index, on_error=lambda error: None)


def test_a_refusing_index_is_no_bad_message_and_loses_nothing(line, tmp_path):
    for id, vector in enumerate(VECTORS):
        line.producer.produce(line.name, vector.tobytes(), str(id))
        line.replay[id] = vector
    line.producer.flush()
    errors, path = [], tmp_path / "index"
    with pytest.raises((annpar.PoolFullError, RuntimeWarning)):
        line.drain(annpar.IVFIndex(DIM, pool_bytes=65_536), checkpoint=path, on_error=errors.append)
    assert not errors
    line.assert_replayed(line.drain(annpar.load(path, pool_bytes=10**8)))


def test_own_decoders(line):
    line.send((-7).to_bytes(8, "big", signed=True), b'{"embedding": [1, 2]}')
    index = line.drain(
        annpar.Index(),
        decoder=lambda value: json.loads(value)["embedding"],
        key_decoder=lambda key: int.from_bytes(key, "big", signed=True),
    )
    assert index.get(-7).tolist() == [1, 2]


def test_the_lag_is_what_is_not_yet_searchable(line):
    go = threading.Event()
    line.churn(40)
    with line.consume(
        annpar.Index(DIM), key_decoder=lambda key: go.wait() and int(key)
    ) as consumer:
        try:
            assert consumer.lag() == 40
            with pytest.raises(TimeoutError, match="40 messages behind"):
                consumer.catch_up(0.05)
        finally:
            go.set()
        consumer.catch_up()
        assert consumer.lag() == 0


def test_only_committed_transactions_count(line, broker):
    producer = broker.producer(transactional_id=line.name)
    producer.init_transactions(60)
    for id, end in enumerate([producer.commit_transaction, producer.abort_transaction] * 2):
        producer.begin_transaction()
        producer.produce(line.name, VECTORS[id].tobytes(), str(id))
        producer.flush()
        end()
    with line.consume(index := annpar.Index(DIM)) as consumer:
        consumer.catch_up(60)
        assert index.ids().tolist() == [0, 2]
    line.send(b"4", VECTORS[4].tobytes())
    assert line.drain(index).ids().tolist() == [0, 2, 4]


def test_new_partitions_are_read_from_their_start(line, broker, monkeypatch):
    monkeypatch.setattr(topic, "_REFRESH_SECONDS", 0.5)
    line.send(b"0", VECTORS[0].tobytes())
    index, stopped = annpar.Index(DIM), line.drain(annpar.Index(DIM), start="latest")
    with line.consume(index, start="latest") as consumer:
        broker.admin.create_partitions([NewPartitions(line.name, 2)])[line.name].result()
        broker.await_partitions(line.name, 2)
        line.producer = broker.producer()
        line.send(b"1", VECTORS[1].tobytes(), partition=1)
        consumer.catch_up(60)
    assert index.ids().tolist() == line.drain(stopped, start="latest").ids().tolist() == [1]


def test_messages_that_are_gone_are_not_passed_over(line, broker):
    line.churn(5)
    index = line.drain(annpar.Index(DIM))
    for id in (1000, 1001):
        line.send(str(id), VECTORS[0].tobytes())
    [deleted] = broker.admin.delete_records([TopicPartition(line.name, 0, 6)]).values()
    deleted.result()
    with pytest.raises(LostMessagesError, match="from offset 5"):
        consume(index, line.name, broker.config | {"auto.offset.reset": "earliest"})

    reader = topic.Topic(line.name, broker.config, skip_lost=False)  # as if it happened later
    reader.open(reader.bookmark(False, 10)._replace(offsets={0: 5}))
    with pytest.raises(LostMessagesError, match="from offset 5"):
        any(reader.read(pytest.fail) for _ in range(3000))
    reader.close()

    line.drain(index, skip_lost=True)
    assert (1000 in index, 1001 in index) == (False, True)


def test_a_topic_that_was_made_anew_is_noticed(line, broker, monkeypatch):
    monkeypatch.setattr(topic, "_REFRESH_SECONDS", 0.5)
    line.churn(5)
    strict, lenient = (line.consume(annpar.Index(DIM), skip_lost=skip) for skip in (False, True))
    strict.catch_up(60)
    lenient.catch_up(60)
    stopped = line.drain(annpar.Index(DIM))
    broker.admin.delete_topics([line.name])[line.name].result()
    broker.await_partitions(line.name, 0)
    broker.create(line.name, 1)
    line.producer = broker.producer()
    line.churn(20, seed=1)
    with pytest.raises(LostMessagesError):
        strict.catch_up(60)
    with lenient:
        lenient.catch_up(60)
    line.assert_replayed(lenient.index)
    with pytest.raises(LostMessagesError, match="another topic"):
        line.consume(stopped)
    line.assert_replayed(line.drain(stopped, skip_lost=True))


def test_a_lost_tail_is_noticed_though_its_offsets_are_used_again(broker, tmp_path):
    cut, pruned, intact = (Log(broker, partitions=1) for _ in range(3))
    sizes, indexes = {}, {}
    for log in (cut, pruned, intact):
        log.churn(30)
        sizes[log] = broker.segment(log.name).stat().st_size
        log.churn(50, seed=1)
        indexes[log] = saved_and_loaded(log.drain(annpar.Index(DIM)), tmp_path / log.name)
    late = cut.drain(annpar.Index(DIM), start="latest")
    # This one is held in its last message, so only `lag` can notice.
    held, go = threading.Event(), threading.Event()
    cut.send(b"x", None)
    running = cut.consume(annpar.Index(DIM), on_error=lambda error: held.set() or go.wait())
    try:
        assert held.wait(60)
        broker.kill()
        os.truncate(broker.segment(cut.name), sizes[cut])
        broker.start()
        cut.replay, cut.producer = {}, broker.producer()
        for log in (cut, pruned, intact):
            log.churn(70, seed=2)
        with pytest.raises(LostMessagesError, match="lost its tail before offset 80"):
            running.lag()
    finally:
        go.set()
    with pytest.raises(LostMessagesError):
        running.join()

    [deleted] = broker.admin.delete_records([TopicPartition(pruned.name, 0, 80)]).values()
    deleted.result()
    for log in (pruned, intact):
        log.assert_replayed(log.drain(indexes[log]))
    for index in (indexes[cut], late):  # the second has read no message, so the epoch has to tell
        with pytest.raises(LostMessagesError, match="lost its tail before offset 80"):
            cut.consume(index)
    cut.drain(indexes[cut], skip_lost=True)
    np.testing.assert_array_equal(indexes[cut].get(list(cut.replay)), list(cut.replay.values()))


def test_other_messages_under_the_same_epoch_are_noticed(broker):
    """So it is when a broker is restored from a backup. Another topic stands in for that."""
    before, after = Log(broker, partitions=1), Log(broker, partitions=1)
    before.churn(20)
    after.churn(20, seed=1)
    read = bookmarks.read(before.drain(annpar.Index(DIM))._blob, before.name)
    index = after.drain(annpar.Index(DIM))
    topic_id = bookmarks.read(index._blob, after.name).topic_id
    bookmarks.write(index, after.name, read._replace(topic_id=topic_id))
    with pytest.raises(LostMessagesError, match="lost its tail"):
        after.consume(index)


def test_a_checkpoint_with_offsets_alone_resumes(line, tmp_path):
    line.churn(20)
    index = line.drain(annpar.Index(DIM))
    kept = {"id": bookmarks.read(index._blob, line.name).topic_id, "offsets": {"0": 20}}
    index._change_blob(lambda _: json.dumps({"kafka": {line.name: kept}}).encode())
    index = saved_and_loaded(index, tmp_path / "index")
    line.churn(5, seed=1)
    keys = []
    line.assert_replayed(line.drain(index, key_decoder=lambda key: keys.append(key) or int(key)))
    assert len(keys) == 5


def offsets_in(log):
    settings = {"group.id": "test", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
    with closing(Consumer(log.broker.config | settings)) as consumer:
        consumer.assign([TopicPartition(log.name, 0, 0)])
        events = iter(lambda: consumer.poll(60), None)
        return [each.offset() for each in itertools.takewhile(lambda e: not e.error(), events)]


def test_a_removal_that_compaction_has_dropped_is_noticed(broker):
    eager = {"delete.retention.ms": "1", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    log = Log(broker, 1, {"cleanup.policy": "compact", **eager})
    ids = itertools.count()

    def put():
        id = next(ids)
        log.send(str(id), VECTORS[id].tobytes())
        log.replay[id] = VECTORS[id]

    put()
    away = log.drain(annpar.Index(DIM))
    put()
    log.assert_replayed(log.drain(away))  # it was away for too long, but no message is missing
    log.send(b"0", None)
    del log.replay[0]
    for _ in range(600):
        put()  # the cleaner leaves the newest segment alone
        if 2 not in offsets_in(log):
            break
        time.sleep(0.05)
    for _ in range(2):
        with pytest.raises(LostMessagesError, match=r"may have dropped a removal .* offset 2"):
            log.drain(away)
    log.assert_replayed(log.drain(annpar.Index(DIM)))
    assert log.drain(away, skip_lost=True).ids().tolist() == [0, *log.replay]


def test_an_idle_consumer_of_a_compacted_topic_keeps_its_checkpoint_young(
    broker, monkeypatch, tmp_path
):
    monkeypatch.setattr(topic, "_REFRESH_SECONDS", 0.1)
    log = Log(broker, 1, {"cleanup.policy": "compact", "delete.retention.ms": "100"})
    path = tmp_path / "index"
    with log.consume(annpar.Index(DIM), checkpoint=path, checkpoint_seconds=0.01):
        started = time.time()
        while bookmarks.read(annpar.load(path)._blob, log.name).caught_up_at < started:
            assert time.time() < started + 60
            time.sleep(0.02)


def test_a_reader_that_is_always_behind_counts_as_caught_up_to_earlier_ends():
    day, now = 86_400, time.time()
    watch = compaction.Compaction(day, caught_up_at=now - 2 * day)
    watch.note_ends(now - 10, {0: 5, 1: 5})
    watch.note_ends(now - 5, {0: 9, 1: 9})
    watch.note_offsets({0: 7, 1: 4})
    assert watch.may_have_dropped_removals()
    watch.note_offsets({0: 7, 1: 5})
    assert not watch.may_have_dropped_removals()


def test_raw_bytes_need_a_dim(line):
    line.send(b"1", np.float64([1, 2]).tobytes())
    index = annpar.Index()
    with pytest.raises(ValueError, match="give the index its dim, or pass a decoder"):
        line.drain(index, on_error=lambda error: None)
    assert (len(index), index.dim) == (0, None)
    assert line.drain(index, decoder=np.frombuffer).get(1).tolist() == [1, 2]


def test_json_sets_the_dim(line):
    line.send(b"1", b"[1, 2]")
    line.send(b"2", np.float32([3, 4]).tobytes())
    assert line.drain(annpar.Index()).get([1, 2]).tolist() == [[1, 2], [3, 4]]


def unsigned_token(_):
    now = time.time()
    parts = {"alg": "none"}, {"sub": "reader", "iat": now - 60, "exp": now + 3600}
    encoded = (base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in parts)
    return b".".join(encoded).decode() + ".", now + 3600


LOGINS = {
    "password": {"sasl.mechanism": "PLAIN", "sasl.username": "reader", "sasl.password": "secret"},
    "token": {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": unsigned_token},
}


def logged_in(broker, login):
    sasl = {"bootstrap.servers": broker.sasl_address, "security.protocol": "SASL_PLAINTEXT"}
    return broker.config | sasl | LOGINS[login]


def test_the_right_to_read_the_topic_is_enough(log, broker):
    index = annpar.Index(DIM)
    with pytest.raises(annpar.Error, match="authorization failed"):
        consume(index, log.name, logged_in(broker, "password"))
    rule = AclBinding("topic", log.name, "literal", "User:reader", "*", "read", "allow")
    broker.admin.create_acls([rule])[rule].result()
    for login in ("token", "password"):
        log.churn(50, seed=login)
        with consume(index, log.name, logged_in(broker, login)) as consumer:
            consumer.catch_up(60)
        log.assert_replayed(index)


def test_a_wrong_password_is_named(line, broker):
    errors = []
    config = logged_in(broker, "password") | {"sasl.password": "wrong", "error_cb": errors.append}
    with pytest.raises(annpar.Error, match=r"refused the login: .*Invalid username or password"):
        consume(annpar.Index(DIM), line.name, config)
    assert errors


def test_reading_goes_on_during_a_checkpoint_whose_failure_stops_it(line, tmp_path):
    is_saving, may_end = threading.Event(), threading.Event()

    class Slow(annpar.Index):
        def save(self, path):
            if threading.current_thread().name != "annpar.checkpoints":
                return super().save(path)
            is_saving.set()
            may_end.wait(60)
            raise OSError("the disk is full")

    index = Slow(DIM)
    consumer = line.consume(index, checkpoint=tmp_path / "index", checkpoint_seconds=0.01)
    line.churn(10)
    assert is_saving.wait(60)
    line.churn(100, seed=1)
    consumer.catch_up(60)
    line.assert_replayed(index)
    may_end.set()
    with pytest.raises(OSError, match="the disk is full"):
        consumer.join()


def test_a_checkpoint_has_what_an_ingestor_has_accepted(line, tmp_path):
    index = annpar.Index(DIM)
    with annpar.Ingestor(index, delay=3600) as feed:
        with line.consume(index, checkpoint=tmp_path / "index"):
            feed.put(VECTORS[0], 7)
        assert 7 in annpar.load(tmp_path / "index")


def test_two_topics_feed_one_index(log, line, tmp_path):
    index, path = annpar.Index(DIM), tmp_path / "index"
    with log.consume(index, checkpoint=path) as a, line.consume(index, checkpoint=path) as b:
        log.send(b"1", VECTORS[1].tobytes())
        line.send(b"2", VECTORS[2].tobytes())
        a.catch_up(60)
        b.catch_up(60)
        with pytest.raises(ValueError, match="already"):
            log.consume(index)
        with pytest.raises(ValueError, match="another index"):
            log.consume(annpar.load(path), checkpoint=path)
    for each in (log, line):
        assert each.drain(annpar.load(path), decoder=pytest.fail).ids().tolist() == [1, 2]


def test_a_checkpoint_is_not_overwritten_by_another_index(log, tmp_path):
    path, loaded = tmp_path / "index", annpar.IVFIndex()
    loaded.add(VECTORS[:10], range(1000, 1010))
    loaded.save(path)
    with log.consume(loaded, checkpoint=path):
        loaded.remove(1000)
    for other in (annpar.Index(DIM), VARIANTS["graph"].built(VECTORS[:5])):
        with pytest.raises(ValueError, match="load that one"):
            log.consume(other, checkpoint=path)
    assert annpar.load(path).ids().tolist() == list(range(1001, 1010))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"index": []}, TypeError, "expected an annpar index"),
        ({"topic": ["a"]}, TypeError, "one topic"),
        ({"topic": "missing"}, annpar.Error, "no topic 'missing'"),
        ({"config": {}}, ValueError, "names no broker"),
        ({"config": {"bootstrap.servers": "127.0.0.1:1", "typo": 1}}, ValueError, "typo"),
        ({"checkpoint": "/dev/null/index"}, OSError, "index"),
        ({"checkpoint_seconds": 0}, ValueError, "more than 0"),
        ({"decoder": "json"}, TypeError, "a function"),
        ({"start": 0}, TypeError, "'earliest' or 'latest'"),
    ],
)
def test_bad_arguments(options, error, message, line, broker):
    index = annpar.Index(DIM)
    with pytest.raises(error, match=message):
        consume(**{"index": index, "topic": line.name, "config": broker.config} | options)
    assert index._blob == b""


def test_exit_writes_a_checkpoint_and_a_fork_does_not_hang(log, broker, tmp_path):
    log.churn(100)
    code = f"""
        import os, annpar.kafka
        arguments = annpar.Index({DIM}), {log.name!r}, {broker.config!r}
        consumer = annpar.kafka.consume(*arguments, checkpoint="index")
        consumer.catch_up()
        if not (child := os.fork()):
            try:
                consumer.lag()
            except annpar.Error as error:
                print(error)
            sys.exit()
        assert os.waitpid(child, 0)[1] == 0
        """
    assert "does not survive a fork" in run(code, cwd=tmp_path).stdout
    log.assert_replayed(annpar.load(tmp_path / "index"))


def test_the_examples_of_the_page_run(broker, tmp_path):
    broker.create("vectors", 2)
    code = examples(ROOT / "docs" / "kafka.md").replace("localhost:9092", broker.address)
    assert "annpar.kafka.consume" in code
    for _ in range(2):
        run(f"exec({code!r})", cwd=tmp_path)


def test_the_benchmark_runs(broker, tmp_path):
    np.save(tmp_path / "fed.npy", VECTORS[:200])
    row = streaming.feed(broker, "bench", annpar.Index(DIM), tmp_path / "fed.npy", VECTORS, 1000)
    assert re.fullmatch(r"\d+, \d+, \d+", row[3])


@pytest.mark.parametrize("value", [b"[1.0,2.0,3.0", b"1.0,2.0,3.00"])
def test_broken_text_of_a_short_vectors_size_is_no_vector(value):
    with pytest.raises(ValueError, match="no JSON"):
        messages.vector_of(value, 3)


FLOATS = st.lists(st.floats(-1e6, 1e6, width=32), min_size=1, max_size=12)


@given(FLOATS, st.sampled_from(["{}", " {}\r\n", "\ufeff{}"]), st.sampled_from([None, 0, 2]))
@example([0.7] * 16, "{}", None)
@example([1.0, 22], "{}", None)
@example(np.frombuffer(b"[33?333?", "<f4").tolist(), "{}", None)
@example([1, 22], "{}\n", None)  # as many bytes as two floats
def test_both_forms_of_a_value_are_told_apart(values, form, indent):
    for value in (np.float32(values).tobytes(), form.format(json.dumps(values, indent=indent))):
        encoded = value if isinstance(value, bytes) else value.encode()
        found = messages.vector_of(encoded, len(values))
        np.testing.assert_array_equal(np.float32(found), np.float32(values))


@given(
    st.binary(max_size=20) | st.text("[]{}01,. \n", max_size=20).map(str.encode), st.integers(0, 5)
)
def test_any_bytes_are_floats_json_or_a_value_error(value, dim):
    try:
        found = messages.vector_of(value, dim or None)
    except messages.UnknownDimError:
        assert dim == 0
    except ValueError as error:
        assert str(error).startswith("its value")  # noqa: PT017
    else:
        assert (
            found.tobytes() == value
            if isinstance(found, np.ndarray)
            else found == json.loads(value)
        )
