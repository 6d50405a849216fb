"""librdkafka's mock cluster, on loopback. A topic has four partitions of about 5 MB each."""

import ctypes
import weakref
from ctypes import c_char_p, c_int, c_int16, c_int32, c_size_t, c_void_p

import psutil
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from testing.slow import require_mark

_PRODUCE_REQUEST = 0
# The Python package has no calls that make the cluster fail, but the library that it loads does.
_LIBRARY = ctypes.CDLL(
    next(each.path for each in psutil.Process().memory_maps() if "/librdkafka" in each.path)
)
_LIBRARY.rd_kafka_conf_new.restype = c_void_p
_LIBRARY.rd_kafka_new.restype = c_void_p
_LIBRARY.rd_kafka_handle_mock_cluster.restype = c_void_p
_LIBRARY.rd_kafka_mock_cluster_bootstraps.restype = c_char_p


class MockKafka:
    def __init__(self, *topics):
        require_mark("Kafka")
        settings = c_void_p(_LIBRARY.rd_kafka_conf_new())
        for name, value in (b"test.mock.num.brokers", b"1"), (b"log_level", b"2"):
            assert _LIBRARY.rd_kafka_conf_set(settings, name, value, None, c_size_t(0)) == 0
        owner = c_void_p(_LIBRARY.rd_kafka_new(0, settings, None, c_size_t(0)))
        weakref.finalize(self, _LIBRARY.rd_kafka_destroy, owner)
        self._cluster = c_void_p(_LIBRARY.rd_kafka_handle_mock_cluster(owner))
        self.address = _LIBRARY.rd_kafka_mock_cluster_bootstraps(self._cluster).decode()
        assert self.address.startswith("127.0.0.1:")
        options = {"bootstrap.servers": self.address, "log_level": 2, "linger.ms": 1}
        self._producer = Producer(options)
        for topic in topics:
            self._producer.list_topics(topic, 30)

    def refuse_writes(self, *errors):
        """The next batches that anybody writes fail, each with one of these codes."""
        codes = (c_int * len(errors))(*errors)
        _LIBRARY.rd_kafka_mock_push_request_errors_array(
            self._cluster, c_int16(_PRODUCE_REQUEST), c_size_t(len(errors)), codes
        )

    def go_down(self):
        assert _LIBRARY.rd_kafka_mock_broker_set_down(self._cluster, c_int32(1)) == 0

    def send(self, topic, value, key=None, headers=None, **options):
        self._producer.produce(topic, value, key, headers=headers, **options)

    def send_large(self, topic, count):
        """Half a megabyte each, to partition 0, whose retention keeps only the last ten."""
        for _ in range(count):
            self.send(topic, b"{}".ljust(500_000), partition=0)
            self.flush()

    def flush(self):
        assert self._producer.flush(30) == 0

    def messages(self, topic):
        """All that the topic holds."""
        consumer = self._consumer("tests", {"enable.partition.eof": True})
        consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in range(4)])
        found, ended = [], set()
        while len(ended) < 4:
            message = consumer.poll(30)
            if message.error():
                ended.add(message.partition())
            else:
                found.append(message)
        consumer.close()
        return found

    def committed(self, group, topic):
        """How many of the topic's messages the group has committed."""
        consumer = self._consumer(group)
        offsets = consumer.committed([TopicPartition(topic, n) for n in range(4)], 30)
        consumer.close()
        return sum(max(0, each.offset) for each in offsets)

    def rewind(self, group, topic, partition, offset=0):
        consumer = self._consumer(group)
        consumer.commit(offsets=[TopicPartition(topic, partition, offset)], asynchronous=False)
        consumer.close()

    def _consumer(self, group, options=None):
        own = {"group.id": group, "enable.auto.commit": False, "fetch.wait.max.ms": 10}
        return Consumer({"bootstrap.servers": self.address} | own | (options or {}))
