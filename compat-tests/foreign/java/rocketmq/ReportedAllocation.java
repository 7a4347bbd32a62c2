package twinmq.compat;

import java.util.List;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.common.message.MessageQueue;

/** The default allocation, which also reports each change of a consumer's share of its topic. */
final class ReportedAllocation extends AllocateMessageQueueAveragely {
    private final Driver driver;
    private final Arguments.OpenConsumer consumer;
    private List<Integer> reported = List.of();

    ReportedAllocation(Driver driver, Arguments.OpenConsumer consumer) {
        this.driver = driver;
        this.consumer = consumer;
    }

    @Override
    public synchronized List<MessageQueue> allocate(String group, String member, List<MessageQueue> queues,
                                                    List<String> members) {
        List<MessageQueue> share = super.allocate(group, member, queues, members);
        List<Integer> partitions = share.stream().map(MessageQueue::getQueueId).toList();
        // The group's retry topic is allocated here too.
        if (queues.get(0).getTopic().equals(consumer.topic()) && !partitions.equals(reported)) {
            reported = partitions;
            driver.assigned(consumer.name(), partitions);
        }
        return share;
    }
}
