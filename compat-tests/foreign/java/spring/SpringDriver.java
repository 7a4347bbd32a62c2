package twinmq.compat;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.spring.annotation.RocketMQMessageListener;
import org.apache.rocketmq.spring.annotation.RocketMQTransactionListener;
import org.apache.rocketmq.spring.annotation.SelectorType;
import org.apache.rocketmq.spring.core.RocketMQListener;
import org.apache.rocketmq.spring.core.RocketMQLocalRequestCallback;
import org.apache.rocketmq.spring.core.RocketMQLocalTransactionListener;
import org.apache.rocketmq.spring.core.RocketMQLocalTransactionState;
import org.apache.rocketmq.spring.core.RocketMQPushConsumerLifecycleListener;
import org.apache.rocketmq.spring.core.RocketMQReplyListener;
import org.apache.rocketmq.spring.core.RocketMQTemplate;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.messaging.support.MessageBuilder;
import org.springframework.stereotype.Service;

/**
 * A Spring Boot application on rocketmq-spring-boot-starter. The only argument is the name server's address, and
 * the properties topic and quotes name its topics. Each listener reports under its own name, which with the
 * property group before it is also its group.
 */
@SpringBootApplication(proxyBeanMethods = false)
final class SpringDriver {
    /** The destination is TOPIC or TOPIC:TAG. */
    private record Send(String destination, String body, int amount, long delay) { }

    private static final Driver DRIVER = new Driver();
    private static final int TIMEOUT_MILLISECONDS = 30_000;

    private SpringDriver() { }

    public static void main(String[] arguments) throws IOException {
        RocketMQTemplate template = new SpringApplicationBuilder(SpringDriver.class).properties(Map.of(
            "rocketmq.name-server", arguments[0], "rocketmq.producer.group", "${group}-producer",
            "rocketmq.producer.send-message-timeout", TIMEOUT_MILLISECONDS)).run().getBean(RocketMQTemplate.class);
        DRIVER.handle("send", Send.class, send -> template.syncSend(send.destination(), message(send)).getMsgId());
        DRIVER.handle("sendDelayed", Send.class,
            send -> template.syncSendDelayTimeMills(send.destination(), message(send), send.delay()).getMsgId());
        DRIVER.handle("sendHalf", Send.class,
            send -> template.sendMessageInTransaction(send.destination(), message(send), null).getMsgId());
        DRIVER.handle("request", Send.class, send -> request(template, send));
        DRIVER.serve();
    }

    /**
     * The starter brings rocketmq-client 5.3.2, in which a request ends when it is acknowledged, with any broker.
     * Only one with a callback and a hash key waits for its reply.
     */
    private static String request(RocketMQTemplate template, Send send) throws Exception {
        CompletableFuture<String> reply = new CompletableFuture<>();
        template.sendAndReceive(send.destination(), send.body(), new RocketMQLocalRequestCallback<String>() {
            @Override
            public void onSuccess(String body) {
                reply.complete(body);
            }

            @Override
            public void onException(Throwable cause) {
                reply.completeExceptionally(cause);
            }
        }, "key", TIMEOUT_MILLISECONDS);
        return reply.get();
    }

    private static org.springframework.messaging.Message<String> message(Send send) {
        return MessageBuilder.withPayload(send.body()).setHeader("amount", send.amount()).build();
    }

    private static void report(String name, MessageExt message) {
        var retries = new Message.Header("retries",
            Integer.toString(message.getReconsumeTimes()).getBytes(StandardCharsets.UTF_8));
        DRIVER.received(name, new Message(message.getTopic(), message.getQueueId(), message.getQueueOffset(),
            message.getBornTimestamp(), null, message.getBody(), List.of(retries),
            new Message.Native(message.getTags(), null, message.getMsgId(), 0, message.getStoreTimestamp(), 0)));
    }

    /** Takes the tag Paid, and fails the first attempt at a body that starts with "flaky". */
    @Service
    @RocketMQMessageListener(topic = "${topic}", consumerGroup = "${group}-paid", selectorExpression = "Paid")
    static class Paid implements RocketMQListener<MessageExt>, RocketMQPushConsumerLifecycleListener {
        /** A restarted broker learns the subscription from the next heartbeat, by default up to 30 s away. */
        @Override
        public void prepareStart(DefaultMQPushConsumer consumer) {
            consumer.setInstanceName("paid");
            consumer.setHeartbeatBrokerInterval(1000);
        }

        @Override
        public void onMessage(MessageExt message) {
            report("paid", message);
            String body = new String(message.getBody(), StandardCharsets.UTF_8);
            if (body.startsWith("flaky") && message.getReconsumeTimes() == 0) {
                throw new IllegalStateException("not this time");
            }
        }
    }

    /** Takes large amounts. */
    @Service
    @RocketMQMessageListener(topic = "${topic}", consumerGroup = "${group}-large",
        selectorType = SelectorType.SQL92, selectorExpression = "amount > 100")
    static class Large implements RocketMQListener<MessageExt> {
        @Override
        public void onMessage(MessageExt message) {
            report("large", message);
        }
    }

    /** Answers requests. */
    @Service
    @RocketMQMessageListener(topic = "${quotes}", consumerGroup = "${group}-quotes")
    static class Quotes implements RocketMQReplyListener<String, String> {
        @Override
        public String onMessage(String request) {
            return "re: " + request;
        }
    }

    /** Leaves every transaction to the check-back, which commits those whose body says so. */
    @RocketMQTransactionListener
    static class Checkout implements RocketMQLocalTransactionListener {
        @Override
        @SuppressWarnings("rawtypes") // as in the interface
        public RocketMQLocalTransactionState executeLocalTransaction(
            org.springframework.messaging.Message half, Object argument) {
            return RocketMQLocalTransactionState.UNKNOWN;
        }

        @Override
        @SuppressWarnings("rawtypes")
        public RocketMQLocalTransactionState checkLocalTransaction(org.springframework.messaging.Message half) {
            return "committed".equals(new String((byte[]) half.getPayload(), StandardCharsets.UTF_8))
                ? RocketMQLocalTransactionState.COMMIT : RocketMQLocalTransactionState.ROLLBACK;
        }
    }
}
