# Kafka, a ClickHouse server and Turnprint's roles on one Docker host. docs/running.md says how to use it.
# The secrets have no defaults, and ports open on loopback unless a TURNPRINT_BIND_* variable names another address.
name: turnprint

x-store: &store
  TURNPRINT_CLICKHOUSE: http://turnprint:${CLICKHOUSE_PASSWORD:?set it, in hex digits}@clickhouse:8123/turnprint

x-stream: &stream
  <<: *store
  TURNPRINT_KAFKA: kafka:9092
  TURNPRINT_KAFKA_PARTITIONS: ${TURNPRINT_KAFKA_PARTITIONS:-8}

x-service: &service
  restart: unless-stopped
  stop_grace_period: 30s
  logging:
    driver: local

x-role: &role
  <<: *service
  build:
    context: ..
    dockerfile: infra/Dockerfile
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    kafka: {condition: service_healthy}
    clickhouse: {condition: service_healthy}

x-health: &health
  test: [CMD, python, -m, turnprint_infra.health, "http://127.0.0.1:7433/health"]
  interval: 15s
  timeout: 10s
  start_period: 90s

x-guard: &guard
  <<: *role
  build:
    context: ..
    dockerfile: infra/Dockerfile
    args: {EXTRA: all}
  command: [guard, worker, --health-port, "7433"]
  environment: *stream
  healthcheck: *health
  volumes: ["guard:/data"]

services:
  kafka:
    <<: *service
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: "1" # there is no replica
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      <<: *health
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:9092"]

  clickhouse:
    <<: *service
    image: clickhouse/clickhouse-server:26.12
    environment:
      CLICKHOUSE_USER: turnprint
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?}
      ANALYST_PASSWORD: ${ANALYST_PASSWORD:?set it, for the read-only user}
    ports: ["${TURNPRINT_BIND_CLICKHOUSE:-127.0.0.1}:8123:8123"]
    ulimits:
      nofile: 262144
    volumes:
      - clickhouse:/var/lib/clickhouse
      - ./clickhouse/server.xml:/etc/clickhouse-server/config.d/turnprint.xml:ro
      - ./clickhouse/users.xml:/etc/clickhouse-server/users.d/turnprint.xml:ro
    healthcheck:
      <<: *health
      test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:8123/ping"]

  collector:
    <<: *role
    command: [collector, --host, 0.0.0.0]
    environment:
      <<: *stream
      TURNPRINT_TOKEN: ${TURNPRINT_TOKEN:?set it, for those who send events}
    ports: ["${TURNPRINT_BIND_COLLECTOR:-127.0.0.1}:7433:7433"]
    healthcheck: *health

  worker:
    <<: *role
    command: [worker, --health-port, "7433"]
    environment: *stream
    healthcheck: *health
    deploy:
      replicas: 2

  guard: *guard

  guard-gpu:
    <<: *guard
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  dashboard:
    <<: *role
    command: [dashboard, --host, 0.0.0.0]
    environment:
      <<: *store
      TURNPRINT_DASHBOARD_PASSWORD: ${TURNPRINT_DASHBOARD_PASSWORD:?set it, to log in to the dashboard}
      TURNPRINT_DASHBOARD_URL: &dashboard-url ${TURNPRINT_DASHBOARD_URL:-http://localhost:7434}
    ports: ["${TURNPRINT_BIND_DASHBOARD:-127.0.0.1}:7434:7434"]
    healthcheck:
      <<: *health
      test: [CMD, python, -m, turnprint_infra.health, "http://127.0.0.1:7434/_stcore/health"]

  alerts:
    <<: *role
    profiles: [alerts]
    command: [alerts]
    environment:
      <<: *store
      TURNPRINT_ALERT_URLS: ${TURNPRINT_ALERT_URLS:-}
      TURNPRINT_DASHBOARD_URL: *dashboard-url

volumes:
  kafka:
  clickhouse:
  guard:
