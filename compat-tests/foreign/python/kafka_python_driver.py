"""Drives kafka-python."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache

import kafka
from kafka.errors import KafkaConnectionError, NodeNotReadyError

import driver
from driver import Arguments, Header, Message, Receipt


def _settings(address: str) -> Arguments:
    return {"bootstrap_servers": address, "reconnect_backoff_max_ms": 500}


def _overrides(arguments: Arguments) -> Arguments:
    return {name.replace(".", "_"): value for name, value in arguments.get("settings", {}).items()}


class Producer:
    """Idempotent. It lingers until flushed, so one send command shares batches."""

    def __init__(self, address: str, arguments: Arguments) -> None:
        codec = None if arguments["codec"] == "none" else arguments["codec"]
        own = {"enable_idempotence": True, "linger_ms": 1000, "compression_type": codec}
        self._producer = kafka.KafkaProducer(**(_settings(address) | own | _overrides(arguments)))

    def send(self, messages: list[Message]) -> list[Receipt]:
        pending = [
            self._producer.send(
                message.topic,
                value=message.value,
                key=message.key,
                partition=None if message.partition < 0 else message.partition,
                timestamp_ms=message.timestamp or None,
                headers=[(header.name, header.value) for header in message.headers],
            )
            for message in messages
        ]
        self._producer.flush()
        return [Receipt(stored.partition, stored.offset) for stored in (future.get() for future in pending)]

    def transact(self, arguments: Arguments) -> None:
        steps: dict[str, Callable[[], object]] = {
            "init": self._producer.init_transactions,
            "begin": self._producer.begin_transaction,
            "offsets": lambda: self._send_offsets(arguments["group"], arguments["topic"], arguments["offsets"]),
            "commit": self._producer.commit_transaction,
            "abort": self._producer.abort_transaction,
        }
        steps[arguments["step"]]()

    def _send_offsets(self, group: str, topic: str, offsets: list[int]) -> None:
        positions = {
            kafka.TopicPartition(topic, index): kafka.OffsetAndMetadata(offset, "", -1)
            for index, offset in enumerate(offsets)
        }
        self._producer.send_offsets_to_transaction(positions, group)

    def close(self) -> None:
        self._producer.close()


class _Listener(kafka.ConsumerRebalanceListener):  # type: ignore[misc]  # the base class has no types
    def __init__(self, consumer: driver.Consumer) -> None:
        self._consumer = consumer

    def on_partitions_assigned(self, assigned: Iterable[kafka.TopicPartition]) -> None:
        self._consumer.rebalanced(gained=(each.partition for each in assigned))

    def on_partitions_revoked(self, revoked: Iterable[kafka.TopicPartition]) -> None:
        self._consumer.rebalanced(lost=(each.partition for each in revoked))


class Consumer(driver.Consumer):
    def consume(self, address: str, arguments: Arguments) -> None:
        own = {
            "group_id": arguments["group"],
            "auto_offset_reset": "earliest",
            "auto_commit_interval_ms": 100,
            "heartbeat_interval_ms": 200,
            "fetch_max_wait_ms": 200,
            # A leader whose join overtakes its metadata assigns nothing until the next refresh.
            "metadata_max_age_ms": 2000,
            "session_timeout_ms": driver.SESSION_TIMEOUT_MS,
        }
        with kafka.KafkaConsumer(**(_settings(address) | own | _overrides(arguments))) as consumer:
            consumer.subscribe([arguments["topic"]], listener=_Listener(self))
            while not self.closing:
                # poll passes on the failure of a metadata refresh that falls in the broker's restart.
                with suppress(KafkaConnectionError):
                    for records in consumer.poll(timeout_ms=100).values():
                        for record in records:
                            self.received(_convert(record))


def _convert(record: kafka.consumer.fetcher.ConsumerRecord) -> Message:
    headers = [Header(name, value) for name, value in record.headers]
    return Message(record.topic, record.partition, record.offset, record.timestamp, record.key, record.value, headers)


@cache
def _admin(address: str) -> kafka.KafkaAdminClient:
    return kafka.KafkaAdminClient(**_settings(address))


def create_topic(address: str, arguments: Arguments) -> None:
    options = {
        "num_partitions": arguments["partitions"],
        "replication_factor": arguments["replicas"],
        "configs": arguments.get("settings", {}),
    }
    _admin(address).create_topics({arguments["topic"]: options}, wait_for_metadata=True)


def committed(address: str, arguments: Arguments) -> list[int]:
    partitions = [kafka.TopicPartition(arguments["topic"], index) for index in range(arguments["partitions"])]
    try:
        offsets = _admin(address).list_group_offsets({arguments["group"]: partitions})[arguments["group"]]
    except NodeNotReadyError:
        _admin.cache_clear()  # The admin client keeps asking a coordinator that has died.
        raise
    return [offsets[partition].offset if partition in offsets else -1 for partition in partitions]


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    driver.serve(Producer, Consumer, {"createTopic": create_topic, "committed": committed})
