package twinmq.compat;

import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.TreeMap;
import org.apache.rocketmq.common.message.MessageConst;
import org.apache.rocketmq.common.message.MessageExt;

/** Converts between the protocol's messages and the client's. */
final class Messages {
    private Messages() { }

    static org.apache.rocketmq.common.message.Message outgoing(Message message) {
        Message.Native extra = message.rocketmq();
        var converted = new org.apache.rocketmq.common.message.Message(
            message.topic(), extra.tag(), extra.keys(), extra.flag(), message.value(), true);
        for (Message.Header header : message.headers()) {
            converted.putUserProperty(header.name(), new String(header.value(), StandardCharsets.UTF_8));
        }
        return converted;
    }

    /** Properties are sorted by name. The client's own list tells the system's from the user's. */
    static Message incoming(MessageExt message) {
        List<Message.Header> headers = new ArrayList<>();
        new TreeMap<>(message.getProperties()).forEach((name, value) -> {
            if (!MessageConst.STRING_HASH_SET.contains(name)) {
                headers.add(new Message.Header(name, value.getBytes(StandardCharsets.UTF_8)));
            }
        });
        return new Message(message.getTopic(), message.getQueueId(), message.getQueueOffset(),
            message.getBornTimestamp(), null, message.getBody(), headers,
            new Message.Native(message.getTags(), message.getKeys(), message.getMsgId(), message.getFlag(),
                message.getStoreTimestamp(), message.getStoreSize()));
    }
}
