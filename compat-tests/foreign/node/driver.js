// Drives kafkajs by the protocol of README.md. The only argument is the bootstrap address.

import { Buffer } from "node:buffer";
import process from "node:process";
import { createInterface } from "node:readline";
import kafkajs from "kafkajs";

/**
 * @typedef {string | null} Base64
 * @typedef {{name: string, value: Base64}} Header
 * @typedef {{topic: string, partition: number, offset: number, timestamp: number, key: Base64, value: Base64,
 *   headers?: Header[]}} Message
 * @typedef {{partition: number, offset: number}} Receipt
 * @typedef {Record<string, string>} Settings
 */

/** @type {Record<string, kafkajs.CompressionTypes>} kafkajs has no other codec without a plug-in. */
const codecs = { none: kafkajs.CompressionTypes.None, gzip: kafkajs.CompressionTypes.GZIP };

/** @type {Map<string, {client: kafkajs.Producer, compression: kafkajs.CompressionTypes, open?: kafkajs.Transaction}>} */
const producers = new Map();
/** @type {Map<string, kafkajs.Consumer>} */
const consumers = new Map();

/** @param {object} line */
function write(line) {
  process.stdout.write(JSON.stringify(line) + "\n");
}

/** @param {Base64} text */
function decode(text) {
  return text === null ? null : Buffer.from(text, "base64");
}

/** @param {Buffer | string | null | undefined} bytes */
function encode(bytes) {
  return bytes === null || bytes === undefined ? null : Buffer.from(bytes).toString("base64");
}

/**
 * @template T
 * @param {T | undefined} value
 * @param {string} what
 */
function need(value, what) {
  if (value === undefined) throw new Error(`unknown ${what}`);
  return value;
}

/** @param {Settings} [settings] kafkajs has its own names; of Kafka's, only client.id is translated. */
function connect(settings = {}) {
  const { "client.id": clientId, ...others } = settings;
  if (Object.keys(others).length > 0) throw new Error(`unknown settings ${Object.keys(others)}`);
  return new kafkajs.Kafka({
    brokers: process.argv.slice(2).flatMap((list) => list.split(",")),
    clientId,
    connectionTimeout: 30_000,
    retry: { initialRetryTime: 100, maxRetryTime: 500, retries: 100 },
    logLevel: kafkajs.logLevel.WARN,
    logCreator: () => (entry) => process.stderr.write(JSON.stringify(entry.log) + "\n"),
  });
}

/**
 * @template T
 * @param {(admin: kafkajs.Admin) => Promise<T>} call
 */
async function administer(call) {
  const admin = connect().admin();
  await admin.connect();
  try {
    return await call(admin);
  } finally {
    await admin.disconnect();
  }
}

/** @param {{topic: string, partitions: number, replicas: number, settings?: Settings}} command */
async function createTopic({ topic, partitions, replicas, settings = {} }) {
  const configEntries = Object.entries(settings).map(([name, value]) => ({ name, value }));
  const topics = [{ topic, numPartitions: partitions, replicationFactor: replicas, configEntries }];
  const created = await administer((admin) => admin.createTopics({ topics, timeout: 30_000, waitForLeaders: false }));
  if (!created) throw new Error(`topic ${topic} exists`);
}

/** @param {{group: string, topic: string}} command */
async function committed({ group, topic }) {
  const topics = await administer((admin) => admin.fetchOffsets({ groupId: group, topics: [topic] }));
  const partitions = topics.flatMap((each) => each.partitions).sort((a, b) => a.partition - b.partition);
  return partitions.map((each) => Number(each.offset));
}

/** @param {{name: string, codec: string, settings?: Settings}} command */
async function openProducer({ name, codec, settings }) {
  const compression = need(codecs[codec], `codec ${codec}`);
  const createPartitioner = kafkajs.Partitioners.DefaultPartitioner;
  const { "transactional.id": transactionalId, ...others } = settings ?? {};
  const client = connect(others).producer({ idempotent: true, maxInFlightRequests: 1, createPartitioner, transactionalId });
  await client.connect();
  producers.set(name, { client, compression });
}

/**
 * @param {Message} message
 * @returns {kafkajs.Message}
 */
function outgoing({ partition, timestamp, key, value, headers = [] }) {
  /** @type {Record<string, Buffer[]>} */
  const byName = {};
  for (const header of headers) {
    const bytes = decode(header.value);
    if (bytes === null) throw new Error("kafkajs cannot send a null header value");
    (byName[header.name] ??= []).push(bytes);
  }
  return {
    partition,
    timestamp: timestamp === 0 ? undefined : String(timestamp),
    key: decode(key),
    value: decode(value),
    headers: byName,
  };
}

/**
 * kafkajs reports one base offset for each partition, so the messages name their partitions, in one topic.
 * @param {{name: string, messages: Message[]}} command
 * @returns {Promise<Receipt[]>}
 */
async function send({ name, messages }) {
  const { client, compression, open } = need(producers.get(name), `producer ${name}`);
  const { topic } = need(messages[0], "topic");
  const reports = await (open ?? client).send({ topic, compression, messages: messages.map(outgoing) });
  const next = new Map(reports.map((report) => [report.partition, Number(report.baseOffset)]));
  return messages.map(({ partition }) => {
    const offset = need(next.get(partition), `offset in partition ${partition}`);
    next.set(partition, offset + 1);
    return { partition, offset };
  });
}

/** @param {{name: string, step: string, group: string, topic: string, offsets: number[]}} command */
async function transact({ name, step, group, topic, offsets }) {
  const producer = need(producers.get(name), `producer ${name}`);
  const open = () => need(producer.open, "transaction");
  const partitions = () => offsets.map((offset, partition) => ({ partition, offset: String(offset) }));
  /** @type {Record<string, () => Promise<unknown>>} */
  const steps = {
    // kafkajs initialises in its first transaction.
    init: async () => (await producer.client.transaction()).abort(),
    begin: async () => (producer.open = await producer.client.transaction()),
    offsets: () => open().sendOffsets({ consumerGroupId: group, topics: [{ topic, partitions: partitions() }] }),
    commit: () => open().commit(),
    abort: () => open().abort(),
  };
  await need(steps[step], `step ${step}`)();
}

/**
 * @param {kafkajs.EachMessagePayload} payload
 * @returns {Message}
 */
function incoming({ topic, partition, message }) {
  return {
    topic,
    partition,
    offset: Number(message.offset),
    timestamp: Number(message.timestamp),
    key: encode(message.key),
    value: encode(message.value),
    headers: Object.entries(message.headers ?? {}).flatMap(([name, values]) =>
      [values].flat().map((value) => ({ name, value: encode(value) })),
    ),
  };
}

/** @param {{name: string, group: string, topic: string, settings?: Settings}} command */
async function openConsumer({ name, group, topic, settings }) {
  const { "auto.offset.reset": reset, "isolation.level": isolation, ...others } = settings ?? {};
  const consumer = connect(others).consumer({
    groupId: group,
    readUncommitted: isolation === "read_uncommitted",
    heartbeatInterval: 200,
    maxWaitTimeInMs: 200,
    // Longer than any wait of a scenario, so that an expiry cannot pass for a leave.
    sessionTimeout: 120_000,
    rebalanceTimeout: 120_000,
  });
  consumer.on(consumer.events.GROUP_JOIN, ({ payload }) =>
    write({ event: "assigned", name, partitions: payload.memberAssignment[topic] ?? [] }),
  );
  consumer.on(consumer.events.CRASH, ({ payload }) => {
    if (!payload.restart) write({ event: "failed", name, error: String(payload.error) });
  });
  await consumer.connect();
  await consumer.subscribe({ topics: [topic], fromBeginning: reset !== "latest" });
  await consumer.run({ eachMessage: async (payload) => write({ event: "received", name, message: incoming(payload) }) });
  consumers.set(name, consumer);
}

/** @param {{name: string}} command */
async function close({ name }) {
  await need(producers.get(name)?.client ?? consumers.get(name), `name ${name}`).disconnect();
}

/** @type {Record<string, (command: never) => Promise<unknown>>} */
const handlers = { createTopic, committed, openProducer, send, transact, openConsumer, close };

for await (const line of createInterface({ input: process.stdin })) {
  /** @type {{command: string, arguments: never}} */
  const request = JSON.parse(line);
  try {
    write({ result: await need(handlers[request.command], `command ${request.command}`)(request.arguments) });
  } catch (cause) {
    write({ error: String(cause) });
  }
}
process.exit(0);
