"""Against moto."""

import pytest
from connecting import Attached, assert_no_secret, export_of, pairs
from servers import HOST, PASSWORD, driver


@pytest.fixture
def dynamo(project, dynamodb_port):
    options = {
        "endpoint_url": f"http://{HOST}:{dynamodb_port}",
        "aws_access_key_id": "tester",
        "aws_secret_access_key": PASSWORD,
    }
    entry = {"type": "dynamodb", "path": "eu-west-1", "options": options}
    dynamo = Attached(project, entry, port=dynamodb_port)
    client = driver("botocore.session").Session().create_client("dynamodb", "eu-west-1", **options)
    dynamo.client = client
    dynamo.items = lambda: client.scan(TableName=dynamo.name)["Items"]
    dynamo.pairs = lambda: sorted((int(i["id"]["N"]), i["v"]["S"]) for i in dynamo.items())
    return dynamo


def test_modes(dynamo):
    assert "Give the export a `key`" in dynamo.export(pairs((1, "a")), code=1).err
    dynamo.export(pairs((1, "a"), (2, "b")), key=["id"])
    dynamo.export(pairs((2, "c"), (3, "d")))
    assert dynamo.pairs() == [(1, "a"), (2, "c"), (3, "d")]
    assert dynamo.project.build().ran == {}
    dynamo.export(pairs((3, "e")), mode="overwrite")
    assert dynamo.pairs() == [(3, "e")]
    dynamo.export(pairs((4, "f")), mode="append")
    assert export_of(dynamo.export(pairs((4, "f"), (5, "g")), mode="append")) == ("appended", 1)
    assert "ok     db (dynamodb)" in dynamo.project.run("debug").out


def test_append_goes_on_under_another_name_and_starts_again_with_another_table(dynamo):
    def append(*rows, name):
        return export_of(dynamo.export(pairs(*rows), mode="append", key=["id"], name=name))

    append((1, "a"), name="first")
    (dynamo.project / "warehouse.duckdb").unlink()
    assert append((1, "changed"), (2, "b"), name="second") == ("appended", 1)
    assert dynamo.pairs() == [(1, "a"), (2, "b")]
    table = dynamo.client.describe_table(TableName=dynamo.name)["Table"]
    dynamo.client.delete_table(TableName=dynamo.name)
    same = {key: table[key] for key in ("TableName", "KeySchema", "AttributeDefinitions")}
    dynamo.client.create_table(**same, BillingMode="PAY_PER_REQUEST")
    dynamo.project.build()
    assert dynamo.pairs() == [(1, "changed"), (2, "b")]


def test_types(dynamo):
    dynamo.export(
        "select 'k' as id, 12345678901234567890123456789.123456789 as n, '' as s, null as z, "
        "'\\x00'::blob as b, timestamptz '2026-01-01 12:00:00+02' as t, [{'a': 1.5}] as l",
        key="id",
    )
    assert dynamo.items() == [
        {
            "id": {"S": "k"}, "n": {"N": "12345678901234567890123456789.123456789"}, "s": {"S": ""},
            "z": {"NULL": True}, "b": {"B": b"\0"}, "t": {"S": "2026-01-01T10:00:00Z"},
            "l": {"L": [{"M": {"a": {"N": "1.5"}}}]},
        }
    ]  # fmt: skip


def test_nothing_is_written_if_any_row_is_unfit(dynamo):
    dynamo.export(pairs((0, "old")), key=["id"])
    unfit = {
        "select 99, repeat('x', 410000)": 'the column "v"',
        "select null, 'x'": 'the key "id"',
        "select 1, 'again'": "several rows have the key",
    }
    for row, message in unfit.items():
        failed = dynamo.export(f"select range as id, 'new' as v from range(60) union all {row}", 1)
        assert message in failed.err
    assert dynamo.pairs() == [(0, "old")]


def test_unprocessed_items_and_cut_connections_are_tried_again(dynamo, line, monkeypatch):
    from botocore.client import BaseClient

    call, sizes = BaseClient._make_api_call, []

    def take_twenty(client, operation, parameters):
        if operation != "BatchWriteItem":
            return call(client, operation, parameters)
        batch = parameters["RequestItems"][dynamo.name]
        sizes.append(len(batch))
        call(client, operation, {"RequestItems": {dynamo.name: batch[:20]}})
        return {"UnprocessedItems": {dynamo.name: batch[20:]} if batch[20:] else {}}

    monkeypatch.setattr(BaseClient, "_make_api_call", take_twenty)
    wire = line(dynamo.port)
    dynamo.through(wire)
    wire.cut(marker=b'"N": "30"', times=1)
    run = dynamo.export("select range as id, 'x' as v from range(60)", key=["id"])
    assert (wire.cuts, max(sizes)) == (1, 25)
    assert dynamo.pairs() == [(n, "x") for n in range(60)]
    assert_no_secret(dynamo.project, run)


@pytest.mark.parametrize("mode", ["merge", "append"])
def test_attributes_that_the_model_lacks_are_kept(dynamo, mode):
    dynamo.export("select 1 as id, 'a' as v, 'kept' as note", key=["id"])
    dynamo.export(pairs((1, "b"), (2, "c")), mode=mode, key=["id"])
    assert dynamo.pairs() == [(1, "b"), (2, "c")]
    assert [item["note"] for item in dynamo.items() if "note" in item] == [{"S": "kept"}]
    dynamo.export("select unnest([1, 3]) as id", mode="merge", key=["id"])
    assert sorted(map(len, dynamo.items())) == [1, 2, 3]
