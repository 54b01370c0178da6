"""Segments for BatchWriteItem. moto stands in for the service."""

import json

import pytest
from servers import HOST, driver, free_ports, listens, program, running

TO_DYNAMODB = ("transform", "--transform-type", "dynamodb")


def requests(project, *args):
    folder = project / project.run(*TO_DYNAMODB, *args).out.strip()
    return [json.loads(path.read_text()) for path in sorted(folder.iterdir())]


def items(project, *args):
    puts = (put for each in requests(project, *args) for put in each["RequestItems"]["things"])
    return [put["PutRequest"]["Item"] for put in puts]


@pytest.fixture
def client(tmp_path):
    [port] = free_ports(1)
    command = [program("moto_server"), "-H", HOST, "-p", port]
    with running(command, tmp_path, lambda: listens(port)):
        yield driver("botocore.session").get_session().create_client(
            "dynamodb", "us-east-1", endpoint_url=f"http://{HOST}:{port}",
            aws_access_key_id="dummy", aws_secret_access_key="dummy",
        )  # fmt: skip


def test_batch_write_item_takes_the_files_as_they_are(project, client):
    project.write({
        "in.csv": "id,name,price,in_stock\n" + "".join(f'k{n},"é ""{n}""",{n}.5,true\n' for n in range(59)) + "z,,,\n",
        "schema.yaml": "{table_name: Products, key: id, columns: [id: string, name: string, price: number, in_stock: bool]}",
    })  # fmt: skip
    client.create_table(
        TableName="Products", BillingMode="PAY_PER_REQUEST",
        KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "S"}],
    )  # fmt: skip
    found = requests(project, "in.csv", "--segment-size", "10000")
    assert [len(each["RequestItems"]["Products"]) for each in found] == [25, 25, 10]
    for each in found:
        assert client.batch_write_item(**each)["UnprocessedItems"] == {}
    stored = {item["id"]["S"]: item for item in client.scan(TableName="Products")["Items"]}
    assert len(stored) == 60
    assert stored["k0"] == {
        "id": {"S": "k0"}, "name": {"S": 'é "0"'}, "price": {"N": "0.5"}, "in_stock": {"BOOL": True},
    }  # fmt: skip
    assert stored["z"]["price"] == {"NULL": True}


def test_nested_values_and_other_types(project):
    project.write(
        {
            "things.json": [
                {"id": 1, "at": "2026-01-02", "in": {"tags": [["a"], []], "n": [1.5, None]}}
            ]
        }
    )
    assert items(project, "things.json", "--derive", "raw='a'::blob") == [{
        "id": {"N": "1"},
        "at": {"S": "2026-01-02"},
        "in": {"M": {
            "tags": {"L": [{"L": [{"S": "a"}]}, {"L": []}]},
            "n": {"L": [{"N": "1.5"}, {"NULL": True}]},
        }},
        "raw": {"B": "YQ=="},
    }]  # fmt: skip


def test_no_rows_make_no_request(project):
    project.write({"things.csv": "id\n"})
    assert requests(project, "things.csv") == []


def test_a_sort_key_tells_rows_apart(project):
    project.write({"things.csv": "id,n\na,1\na,2\n"})
    assert len(items(project, "things.csv", "--key", "id", "--key", "n")) == 2


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        (["--key", "id"], 1, 'several rows have the key "a"'),
        (["--key", "id", "--segment-size", "1"], 1, 'several rows have the key "a"'),
        (["--key", "note"], 1, "row 2 of the output: the key note is empty"),
        (
            ["--key", "k", "--derive", "k=repeat('é', 1025) || concat(id, note)"],
            1,
            "over 2,048 bytes",
        ),
        (["--derive", "x=repeat('x', 410000)"], 1, "400 KB"),
        (["--derive", "x=['nan'::double]"], 1, "outside DynamoDB's range"),
        (["--derive", "x=1e126"], 1, "outside DynamoDB's range"),
        (["--key", "k", "--derive", "k=true"], 2, "the key k is a BOOLEAN"),
        (["--key", "id", "--drop", "id"], 2, 'there is no column "id"'),
        (["--table-name", "a b"], 2, "no name for a DynamoDB table"),
    ],
)
def test_what_dynamodb_would_refuse_is_refused(project, flags, code, message):
    project.write({"things.csv": "id,note\na,x\nb,\na,y\n"})
    assert message in project.run(*TO_DYNAMODB, "things.csv", *flags, code=code).err


@pytest.mark.parametrize(
    ("value", "overhead"),
    [("repeat('x', {})", 0), ("repeat('x', {})::blob", 0), ("[{{'k': repeat('x', {})}}]", 9)],
)
def test_an_item_may_have_exactly_400_kb(project, value, overhead):
    project.write({"things.csv": "id\na\nb\n"})
    room = 400 * 1024 - len("id" + "b" + "x") - overhead
    sizes = (f"{size} * (id = 'b')::int" for size in (room, room + 1))
    fits, over = (f"x={value.format(size)}" for size in sizes)
    assert len(items(project, "things.csv", "--derive", fits)) == 2
    refused = project.run(*TO_DYNAMODB, "things.csv", "--derive", over, code=1)
    assert "row 2 of the output: is over" in refused.err


def test_escapes_can_take_a_request_past_its_limit(project):
    project.write({"things.csv": "id\n" + "".join(f"{n}\n" for n in range(9))})
    flags = ["things.csv", "--derive", "x=repeat(chr(1), 400000)"]
    assert "16 MB" in project.run(*TO_DYNAMODB, *flags, code=1).err
    assert len(requests(project, *flags, "--segment-size", "5")) == 2
