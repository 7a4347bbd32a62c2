package twinmq.compat;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.ConsumerGroupDescription;
import org.apache.kafka.clients.admin.CreateTopicsOptions;
import org.apache.kafka.clients.admin.DescribeClusterResult;
import org.apache.kafka.clients.admin.GroupListing;
import org.apache.kafka.clients.admin.MemberDescription;
import org.apache.kafka.clients.admin.MemberToRemove;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.admin.RemoveMembersFromConsumerGroupOptions;
import org.apache.kafka.clients.admin.TopicDescription;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.Node;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;

/** The commands that go to Kafka's AdminClient, one call each. */
final class Administrator {
    /** The arguments of the commands that only this driver has; each reads the fields that it needs. */
    private record Subject(String topic, String group, String instance, int partition, int partitions, long offset,
                           String setting, String value) {
        TopicPartition topicPartition() {
            return new TopicPartition(topic, partition);
        }

        ConfigResource resource() {
            return new ConfigResource(ConfigResource.Type.TOPIC, topic);
        }
    }

    private record Cluster(String id, int controller, Map<Integer, String> nodes) { }

    private record Topic(String id, List<Integer> leaders, List<Integer> replicas) { }

    private record Setting(String value, boolean overridden) { }

    private record Group(String state, String assignor, List<Member> members) { }

    private record Member(String client, String instance, List<Integer> partitions) { }

    private final Map<String, Object> settings;
    private Admin admin;

    Administrator(Map<String, Object> settings) {
        this.settings = settings;
    }

    void register(Driver driver) {
        driver.handle("describeCluster", Subject.class, subject -> describeCluster());
        driver.handle("createTopic", Arguments.CreateTopic.class, this::createTopic);
        driver.handle("listTopics", Subject.class, subject -> admin().listTopics().names().get());
        driver.handle("describeTopic", Subject.class, this::describeTopic);
        driver.handle("growTopic", Subject.class, subject -> admin()
            .createPartitions(Map.of(subject.topic(), NewPartitions.increaseTo(subject.partitions()))).all().get());
        driver.handle("deleteTopic", Subject.class,
            subject -> admin().deleteTopics(List.of(subject.topic())).all().get());
        driver.handle("describeSettings", Subject.class, this::describeSettings);
        driver.handle("alterSetting", Subject.class, this::alterSetting);
        driver.handle("listOffset", Arguments.ListOffset.class, this::listOffset);

        driver.handle("listGroups", Subject.class,
            subject -> admin().listGroups().all().get().stream().map(GroupListing::groupId).toList());
        driver.handle("describeGroup", Subject.class, this::describeGroup);
        driver.handle("deleteGroup", Subject.class,
            subject -> admin().deleteConsumerGroups(List.of(subject.group())).all().get());
        driver.handle("removeMember", Subject.class, subject -> admin().removeMembersFromConsumerGroup(subject.group(),
            new RemoveMembersFromConsumerGroupOptions(List.of(new MemberToRemove(subject.instance())))).all().get());
        driver.handle("committed", Arguments.Committed.class, this::committed);
        driver.handle("alterOffset", Subject.class, subject -> admin().alterConsumerGroupOffsets(subject.group(),
            Map.of(subject.topicPartition(), new OffsetAndMetadata(subject.offset()))).all().get());
        driver.handle("deleteOffset", Subject.class, subject -> admin()
            .deleteConsumerGroupOffsets(subject.group(), Set.of(subject.topicPartition())).all().get());
    }

    private Admin admin() {
        if (admin == null) {
            admin = Admin.create(settings);
        }
        return admin;
    }

    private Cluster describeCluster() throws Exception {
        DescribeClusterResult cluster = admin().describeCluster();
        Map<Integer, String> nodes = new HashMap<>();
        for (Node node : cluster.nodes().get()) {
            nodes.put(node.id(), node.host() + ":" + node.port());
        }
        return new Cluster(cluster.clusterId().get(), cluster.controller().get().id(), nodes);
    }

    private Void createTopic(Arguments.CreateTopic create) throws Exception {
        NewTopic topic = new NewTopic(create.topic(), create.partitions(), create.replicas());
        return admin().createTopics(List.of(topic.configs(create.settings())),
            new CreateTopicsOptions().validateOnly(create.validateOnly())).all().get();
    }

    private Topic describeTopic(Subject subject) throws Exception {
        TopicDescription topic =
            admin().describeTopics(List.of(subject.topic())).allTopicNames().get().get(subject.topic());
        return new Topic(topic.topicId().toString(),
            topic.partitions().stream().map(partition -> partition.leader().id()).toList(),
            topic.partitions().stream().map(partition -> partition.replicas().size()).toList());
    }

    private Map<String, Setting> describeSettings(Subject subject) throws Exception {
        Map<String, Setting> found = new HashMap<>();
        ConfigResource topic = subject.resource();
        for (ConfigEntry entry : admin().describeConfigs(List.of(topic)).all().get().get(topic).entries()) {
            boolean overridden = entry.source() == ConfigEntry.ConfigSource.DYNAMIC_TOPIC_CONFIG;
            found.put(entry.name(), new Setting(entry.value(), overridden));
        }
        return found;
    }

    private Void alterSetting(Subject subject) throws Exception {
        AlterConfigOp change = new AlterConfigOp(new ConfigEntry(subject.setting(), subject.value()),
            subject.value() == null ? AlterConfigOp.OpType.DELETE : AlterConfigOp.OpType.SET);
        return admin().incrementalAlterConfigs(Map.of(subject.resource(), List.of(change))).all().get();
    }

    private long listOffset(Arguments.ListOffset list) throws Exception {
        OffsetSpec wanted = switch (list.at()) {
            case "start" -> OffsetSpec.earliest();
            case "end" -> OffsetSpec.latest();
            case "time" -> OffsetSpec.forTimestamp(list.timestamp());
            case "maxTimestamp" -> OffsetSpec.maxTimestamp();
            default -> throw new IllegalArgumentException("unknown place " + list.at());
        };
        TopicPartition partition = new TopicPartition(list.topic(), list.partition());
        return admin().listOffsets(Map.of(partition, wanted)).partitionResult(partition).get().offset();
    }

    private Group describeGroup(Subject subject) throws Exception {
        ConsumerGroupDescription group =
            admin().describeConsumerGroups(List.of(subject.group())).all().get().get(subject.group());
        List<Member> members = new ArrayList<>();
        for (MemberDescription member : group.members()) {
            members.add(new Member(member.clientId(), member.groupInstanceId().orElse(null),
                member.assignment().topicPartitions().stream().map(TopicPartition::partition).sorted().toList()));
        }
        return new Group(group.groupState().toString(), group.partitionAssignor(), members);
    }

    private List<Long> committed(Arguments.Committed query) throws Exception {
        Map<TopicPartition, OffsetAndMetadata> offsets =
            admin().listConsumerGroupOffsets(query.group()).partitionsToOffsetAndMetadata().get();
        return IntStream.range(0, query.partitions())
            .mapToObj(partition -> offsets.get(new TopicPartition(query.topic(), partition)))
            .map(found -> found == null ? -1L : found.offset())
            .toList();
    }
}
