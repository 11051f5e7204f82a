import datetime
import gzip
import threading
import urllib.parse
from http.client import IncompleteRead

import clickhouse_connect
import pytest
from clickhouse_connect.driver.exceptions import DatabaseError

from support.processes import EmbeddedStore, eventually, http


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with EmbeddedStore(tmp_path_factory.mktemp("it's a folder?")) as store:
        clickhouse_connect.get_client(dsn=store.url).command("CREATE DATABASE own")
        yield store


def client_of(store, **options):
    return clickhouse_connect.get_client(dsn=store.url, database="own", autogenerate_session_id=False, **options)


def curl(store, sql, token=None, headers=None, **fields):
    headers = {"X-ClickHouse-Key": store.token if token is None else token, **(headers or {})}
    return http(f"http://127.0.0.1:{store.port}/?database=own&{urllib.parse.urlencode(fields)}", sql, headers)


@pytest.mark.parametrize("compress", [False, "lz4", "zstd", "gzip"])
def test_rows_come_back_as_they_were_inserted(served, compress):
    client, table = client_of(served, compress=compress), f"rows_{compress}"
    client.command(f"CREATE TABLE {table} (n UInt32, s String, t DateTime64(3), l LowCardinality(String)) ORDER BY n")
    rows = [(n, "\tFORMAT CSV\n'é\\", datetime.datetime(2026, 1, 2, 3, 4, 5, 6000), "x") for n in range(10)]
    assert client.insert(table, rows).written_rows == 10
    assert client.query(f"SELECT * FROM {table} ORDER BY n").result_rows == rows
    assert list(client.query_df(f"SELECT n FROM {table} ORDER BY n").n) == list(range(10))


@pytest.mark.parametrize("count", [3, 5000])
def test_parameters_stay_text(served, count):
    texts = [f"'); DROP TABLE x; --\n\\{n}" for n in range(count)]
    result = client_of(served).query("SELECT {a:Array(String)}, {s:String}", parameters={"a": texts, "s": texts[0]})
    assert result.result_rows == [(texts, texts[0])]


def test_curl_reads_and_writes(served):
    assert curl(served, b"CREATE TABLE curled (s String) ORDER BY s") == (200, b"")
    assert curl(served, b"a\n", query="INSERT INTO curled FORMAT TSV")[0] == 200
    assert curl(served, b"INSERT INTO curled VALUES ('b FORMAT CSV')")[0] == 200
    zipped = gzip.compress(b'INSERT INTO curled FORMAT JSONEachRow {"s": "c"}')
    assert curl(served, zipped, headers={"Content-Encoding": "gzip"})[0] == 200
    assert curl(served, None, query="SELECT s FROM curled ORDER BY s") == (200, b"a\nb FORMAT CSV\nc\n")
    assert b"READONLY" in curl(served, None, query="DROP TABLE curled")[1]
    assert b"READONLY" in curl(served, b"INSERT INTO curled FORMAT TSV\nd\n", readonly=1)[1]
    assert b"Multi-statements" in curl(served, b"SELECT 1; DROP TABLE curled")[1]


@pytest.mark.parametrize("token", ["", "wrong", "é"])
def test_no_sql_without_the_token(served, token):
    assert curl(served, b"SELECT 1", token=token)[0] == 403


def test_an_error_has_its_code_and_settings_do_not_linger(served):
    client = client_of(served)
    with pytest.raises(DatabaseError) as failure:
        client.query("SELECT * FROM numbers(10)", settings={"max_result_rows": 1})
    assert failure.value.code == 396
    assert len(client.query("SELECT * FROM numbers(10)").result_rows) == 10


@pytest.mark.parametrize("format", ["TSV", "TSVWithNames"])
def test_a_large_result_is_whole(served, format):
    _, body = curl(served, f"SELECT number FROM numbers(1500000) FORMAT {format}".encode())
    assert body.removeprefix(b"number\n") == "".join(f"{n}\n" for n in range(1_500_000)).encode()


def test_a_result_that_fails_midway_does_not_look_whole(served):
    with pytest.raises(IncompleteRead):
        curl(served, b"SELECT number, throwIf(number = 2000000) FROM numbers(3000000)")


def test_an_endless_result_streams_and_ends_with_its_client(served):
    client = client_of(served)
    stream = client.raw_stream("SELECT number AS endless FROM system.numbers")
    assert stream.read(4) == b"0\n1\n"
    stream.close()
    eventually(lambda: not client.command("SELECT count() FROM system.processes WHERE query LIKE '%end' || 'less%'"))


def test_a_slow_query_does_not_hold_up_inserts_and_ends_with_its_client(served):
    client = client_of(served)
    client.command("CREATE TABLE beside (n UInt8) ORDER BY n")
    query = urllib.parse.quote("SELECT sum(sleep(0.1)) AS slow FROM system.numbers SETTINGS max_block_size = 1")
    url = f"http://127.0.0.1:{served.port}/?password={served.token}&query={query}"
    slow = threading.Thread(target=http, args=(url,), kwargs={"timeout": 3})
    slow.start()

    def running():
        return client.command("SELECT count() FROM system.processes WHERE query LIKE '%AS sl' || 'ow%'")

    eventually(running)
    client.insert("beside", [(1,)])
    assert running()
    slow.join()
    eventually(lambda: not running())


def test_answered_inserts_survive_kill_9(served):
    client = client_of(served)
    client.command("CREATE TABLE kept (n UInt32) ORDER BY n")
    for n in range(30):
        client.insert("kept", [(n,)])
    served.kill()
    served.start()
    assert client_of(served).command("SELECT count() FROM kept") == 30


def test_a_part_that_a_power_cut_left_empty_does_not_keep_the_store_from_starting(served):
    client = client_of(served)
    client.command("CREATE TABLE torn (n UInt32) PARTITION BY n ORDER BY n")
    client.insert("torn", [(1,), (2,)])
    part = client.query("SELECT path FROM system.parts WHERE table = 'torn' AND partition = '2'").first_row[0]
    assert served.stop() == 0
    for file in (served.folder / part).iterdir():
        file.write_bytes(b"")
    served.start()
    assert client.query("SELECT n FROM torn").result_rows == [(1,)]
