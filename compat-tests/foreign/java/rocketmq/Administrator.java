package twinmq.compat;

import java.util.List;
import org.apache.rocketmq.client.consumer.store.OffsetStore;
import org.apache.rocketmq.client.consumer.store.ReadOffsetType;
import org.apache.rocketmq.client.consumer.store.RemoteBrokerOffsetStore;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.impl.MQAdminImpl;
import org.apache.rocketmq.client.impl.MQClientManager;
import org.apache.rocketmq.client.impl.factory.MQClientInstance;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.common.topic.TopicValidator;

/** Topics and offsets, through the parts of the client whose signatures 4.9 and 5.x share. */
final class Administrator {
    private static final int CREATE_ATTEMPTS = 3;

    private final String nameServer;
    private MQClientInstance client;

    Administrator(String nameServer) {
        this.nameServer = nameServer;
    }

    void register(Driver driver) {
        driver.handle("createTopic", Arguments.CreateTopic.class, create -> {
            createTopic(create);
            return null;
        });
        driver.handle("countPartitions", Arguments.CreateTopic.class, query -> queues(query.topic()).size());
        driver.handle("committed", Arguments.Committed.class, this::committed);
        driver.handle("listOffset", Arguments.ListOffset.class, this::listOffset);
    }

    /** A new JVM on a busy machine can spend its first call's connect timeout on loading classes. */
    private void createTopic(Arguments.CreateTopic create) throws MQClientException {
        for (int attempt = 1; ; attempt++) {
            try {
                admin().createTopic(TopicValidator.AUTO_CREATE_TOPIC_KEY_TOPIC, create.topic(), create.partitions());
                return;
            } catch (MQClientException failure) {
                if (attempt == CREATE_ATTEMPTS) {
                    throw failure;
                }
            }
        }
    }

    private MQClientInstance client() throws MQClientException {
        if (client == null) {
            DefaultMQProducer owner = new DefaultMQProducer("administrator");
            RocketMQDriver.configure(owner, nameServer, "administrator");
            owner.start();
            client = MQClientManager.getInstance().getOrCreateMQClientInstance(owner);
            client.getMQAdminImpl().setTimeoutMillis(RocketMQDriver.TIMEOUT_MILLISECONDS);
        }
        return client;
    }

    private MQAdminImpl admin() throws MQClientException {
        return client().getMQAdminImpl();
    }

    private List<MessageQueue> queues(String topic) throws MQClientException {
        return admin().fetchSubscribeMessageQueues(topic).stream().sorted().toList();
    }

    /** Asks the broker without joining the group. */
    private List<Long> committed(Arguments.Committed query) throws MQClientException {
        OffsetStore store = new RemoteBrokerOffsetStore(client(), query.group());
        return queues(query.topic()).stream()
            .map(queue -> store.readOffset(queue, ReadOffsetType.READ_FROM_STORE)).toList();
    }

    private long listOffset(Arguments.ListOffset list) throws MQClientException {
        MessageQueue queue = RocketMQDriver.queue(queues(list.topic()), list.partition());
        return switch (list.at()) {
            case "start" -> admin().minOffset(queue);
            case "end" -> admin().maxOffset(queue);
            case "time" -> admin().searchOffset(queue, list.timestamp());
            default -> throw new IllegalArgumentException("unknown place " + list.at());
        };
    }
}
