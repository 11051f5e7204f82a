"""The SDK straight to a real broker."""

import datetime
import gc
import ipaddress
import logging
from pathlib import Path

import pytest

import turnprint
from support.kafka import Broker, need_kafka
from support.processes import eventually
from support.recorded import Topics, calls, chat
from support.store import worker
from turnprint.senders import SendError
from turnprint_infra.child import free_port
from turnprint_schemas.codec import route, unpack
from turnprint_schemas.events import Overflow
from turnprint_schemas.settings.kafka import KafkaSettings


def test_each_record_holds_only_its_partitions_events_and_the_hosts_log_stays_quiet(kafka, caplog):
    from kafka.partitioner.default import murmur2

    caplog.set_level(logging.INFO, "kafka")
    turnprint.init(kafka=kafka)
    for number in range(40):
        with turnprint.task(f"täsk {number}", pipeline="orders"), turnprint.stage("answer"):
            chat("a long text " * (300_000 if number == 7 else 1))
    assert turnprint.flush(60)
    assert [record.getMessage() for record in caplog.records] == []

    topics = Topics(kafka)
    for record in topics.records:
        for topic, key in map(route, unpack(record.value)[0]):
            assert (topic, (murmur2(key.encode()) & 0x7FFFFFFF) % 4) == (record.topic, record.partition)
    assert len(calls(topics)) == 40 > len(topics.records) / 2
    assert any(isinstance(event, Overflow) for event in topics.events())


def test_what_waited_is_delivered_once_the_topics_are_there_and_forks_send_too(kafka, broker, run_agent):
    agent = "import os, turnprint\nfrom support.recorded import chat\nturnprint.init()\n"
    environment = {"TURNPRINT_KAFKA": kafka, "PYTHONPATH": str(Path(__file__).parents[2]), "TURNPRINT_DEBUG": "0"}
    with broker.admin() as admin:
        admin.delete_topics(["turnprint.events"])
    assert "Traceback" not in run_agent(f"{agent}chat()", **environment, TURNPRINT_EXIT_TIMEOUT="0.5").stderr

    broker.empty_topics()
    forking = "assert turnprint.flush(60)\nchild = os.fork()\nchat()\nchild and os.wait()"
    assert run_agent(agent + forking, **environment, TURNPRINT_EXIT_TIMEOUT="60").stderr == ""
    assert len({call.id for call in calls(Topics(kafka))}) == 3


def write_certificate(folder):
    """Self-signed, for 127.0.0.1. It serves as the authority, the broker's and the client's."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=turnprint-test"), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    pem = serialization.Encoding.PEM
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256()).public_bytes(pem)
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    for file, content in {"cert.pem": certificate, "key.pem": secret, "both.pem": secret + certificate}.items():
        (folder / file).write_bytes(content)


def test_sasl_and_tls(tmp_path, caplog, store_url, client):
    from kafka.admin import UserScramCredentialUpsertion

    from turnprint.senders.kafka import KafkaSender

    need_kafka()
    broker = Broker(tmp_path)
    write_certificate(tmp_path)
    sasl, mutual = (f"127.0.0.1:{free_port()}" for _ in range(2))
    properties = tmp_path / "server.properties"
    properties.write_text(
        properties.read_text().replace("listeners=", f"listeners=SASL_SSL://{sasl},SSL://{mutual},")
        + "listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL\n"
        "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512\n"
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config="
        "org.apache.kafka.common.security.scram.ScramLoginModule required;\n"
        "listener.name.sasl_ssl.plain.sasl.jaas.config="
        'org.apache.kafka.common.security.plain.PlainLoginModule required user_agent="right";\n'
        "ssl.keystore.type=PEM\nssl.keystore.location=both.pem\n"
        "ssl.truststore.type=PEM\nssl.truststore.location=cert.pem\nssl.client.auth=required\n"
    )
    certificate, key = str(tmp_path / "cert.pem"), str(tmp_path / "key.pem")
    by_password = {"kafka": sasl, "kafka_security": "SASL_SSL", "kafka_username": "agent", "kafka_password": "right"}
    by_certificate = {"kafka": mutual, "kafka_security": "SSL", "kafka_cert_file": certificate, "kafka_key_file": key}

    with broker:
        broker.empty_topics()
        with broker.admin() as admin:
            admin.alter_user_scram_credentials([UserScramCredentialUpsertion("agent", "SCRAM-SHA-512", "right")])
        for options in (by_password, by_certificate, by_password | {"kafka_sasl_mechanism": "SCRAM-SHA-512"}):
            turnprint.init(**options, kafka_ca_file=certificate)
            chat()
            assert turnprint.shutdown(60)
        assert len(calls(Topics(broker.address))) == 3

        for options in (by_password | {"kafka_sasl_mechanism": "SCRAM-SHA-512"}, by_certificate):
            with worker(store_url, **options, kafka_ca_file=certificate) as running:
                eventually(lambda: client.command("SELECT count() FROM calls") == 3)
                assert running.stop() == 0

        caplog.set_level(logging.WARNING, "kafka")
        mistakes = {"Authentication": {"kafka_password": "wrong-one", "kafka_ca_file": certificate}, "certificate": {}}
        for cause, mistake in mistakes.items():
            with pytest.raises(SendError, match=cause) as refusal:
                KafkaSender(KafkaSettings(**by_password | mistake), timeout=1.5).check()
            assert "wrong-one" not in str(refusal.value)


def test_failed_connections_leak_neither_descriptors_nor_threads(closed_url):
    import psutil

    from turnprint.senders.kafka import KafkaSender

    sender = KafkaSender(KafkaSettings(kafka=closed_url.removeprefix("http://")), timeout=0.02)
    counts = []
    for _ in range(2):
        for _ in range(10):
            with pytest.raises(SendError):
                sender.check()
        gc.collect()
        counts.append(psutil.Process().num_fds() + psutil.Process().num_threads())
    assert counts[-1] <= counts[0]
