package twinmq.compat;

import java.util.List;
import java.util.Map;

/** The arguments of the commands that both wires have. README.md describes the fields. */
final class Arguments {
    record OpenProducer(String name, String codec, Map<String, String> settings) { }

    record Send(String name, String mode, List<Message> messages) { }

    record OpenConsumer(String name, String group, String topic, String mode, String tags, String sql,
                        Map<String, String> settings) { }

    record CreateTopic(String topic, int partitions, short replicas, Map<String, String> settings,
                       boolean validateOnly) { }

    record Committed(String group, String topic, int partitions) { }

    record ListOffset(String topic, int partition, String at, long timestamp) { }

    private Arguments() { }
}
