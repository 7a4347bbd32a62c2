package twinmq.compat;

import java.util.List;

/** A Kafka record or a RocketMQ message. Null and empty bytes differ. Only RocketMQ uses {@code rocketmq}. */
record Message(String topic, int partition, long offset, long timestamp, byte[] key, byte[] value,
               List<Header> headers, Native rocketmq) {
    /** A Kafka header or a RocketMQ user property. */
    record Header(String name, byte[] value) { }

    /** What a RocketMQ message has beyond a Kafka record. */
    record Native(String tag, String keys, String id, int flag, long storeTime, int storedSize) { }

    /** Where the broker put a message. */
    record Receipt(int partition, long offset, String id) { }

    @Override
    public List<Header> headers() {
        return headers == null ? List.of() : headers;
    }
}
