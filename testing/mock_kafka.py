"""librdkafka's mock cluster, on loopback. A topic has four partitions of about 5 MB each."""

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from testing.slow import require_mark


class MockKafka:
    def __init__(self, *topics):
        require_mark("Kafka")
        self._producer = Producer({"test.mock.num.brokers": 1, "log_level": 2, "linger.ms": 1})
        (broker,) = self._producer.list_topics(timeout=30).brokers.values()
        assert broker.host == "127.0.0.1"
        self.address = f"{broker.host}:{broker.port}"
        for topic in topics:
            self._producer.list_topics(topic, 30)

    def send(self, topic, value, key=None, headers=None, **options):
        self._producer.produce(topic, value, key, headers=headers, **options)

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

    def rewind(self, group, topic, partition):
        consumer = self._consumer(group)
        consumer.commit(offsets=[TopicPartition(topic, partition, 0)], asynchronous=False)
        consumer.close()

    def _consumer(self, group, options=None):
        own = {"group.id": group, "enable.auto.commit": False, "fetch.wait.max.ms": 10}
        return Consumer({"bootstrap.servers": self.address} | own | (options or {}))
