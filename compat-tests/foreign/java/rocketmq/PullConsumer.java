package twinmq.compat;

import java.util.List;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.MessageQueue;

/** A RocketMQ lite pull consumer, which either subscribes or assigns itself every queue. */
final class PullConsumer implements Driver.Resource {
    private final DefaultLitePullConsumer consumer;
    private final List<MessageQueue> queues;
    private final Thread thread;
    private volatile boolean closing;

    PullConsumer(Driver driver, String nameServer, Arguments.OpenConsumer open) throws MQClientException {
        consumer = new DefaultLitePullConsumer(open.group());
        RocketMQDriver.configure(consumer, nameServer, open.name());
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.setAutoCommitIntervalMillis(1000);
        consumer.setAllocateMessageQueueStrategy(new ReportedAllocation(driver, open));
        boolean assign = "assign".equals(open.mode());
        if (!assign) {
            consumer.subscribe(open.topic(), RocketMQDriver.selector(open));
        }
        consumer.start();
        queues = List.copyOf(consumer.fetchMessageQueues(open.topic()));
        if (assign) {
            consumer.assign(queues);
        }
        thread = new Thread(() -> consume(driver, open.name()), open.name());
        thread.start();
    }

    private void consume(Driver driver, String name) {
        try {
            while (!closing) {
                consumer.poll(100).forEach(message -> driver.received(name, Messages.incoming(message)));
            }
        } catch (RuntimeException cause) {
            driver.failed(name, cause);
        }
    }

    void seek(int partition, long offset) throws MQClientException {
        consumer.seek(RocketMQDriver.queue(queues, partition), offset);
    }

    @Override
    public void close() throws InterruptedException {
        closing = true;
        thread.join();
        consumer.shutdown();
    }
}
