package twinmq.compat;

import java.util.List;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.MessageExt;

/** A RocketMQ push consumer: concurrent, orderly or broadcast. */
final class PushConsumer implements Driver.Resource {
    private final Driver driver;
    private final String name;
    private final DefaultMQPushConsumer consumer;

    PushConsumer(Driver driver, String nameServer, Arguments.OpenConsumer open) throws MQClientException {
        this.driver = driver;
        name = open.name();
        consumer = new DefaultMQPushConsumer(open.group());
        RocketMQDriver.configure(consumer, nameServer, name);
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.setConsumeThreadMin(2);
        consumer.setAwaitTerminationMillisWhenShutdown(RocketMQDriver.TIMEOUT_MILLISECONDS);
        consumer.setAllocateMessageQueueStrategy(new ReportedAllocation(driver, open));
        consumer.subscribe(open.topic(), RocketMQDriver.selector(open));
        if ("broadcast".equals(open.mode())) {
            // The type's package differs between 4.9 and 5.x, so it cannot be named here.
            consumer.setMessageModel(Enum.valueOf(consumer.getMessageModel().getDeclaringClass(), "BROADCASTING"));
            // A reset writes the same local file as this timer, with no lock between them, and can lose to it.
            consumer.setPersistConsumerOffsetInterval(3_600_000);
        }
        if ("orderly".equals(open.mode())) {
            consumer.registerMessageListener((MessageListenerOrderly) (messages, context) -> {
                report(messages);
                return ConsumeOrderlyStatus.SUCCESS;
            });
        } else {
            consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
                report(messages);
                return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
            });
        }
        consumer.start();
    }

    private void report(List<MessageExt> messages) {
        messages.forEach(message -> driver.received(name, Messages.incoming(message)));
    }

    @Override
    public void close() {
        consumer.shutdown();
    }
}
