"""A unit test as a query for bad rows: the model's SQL over fixtures, against what is expected."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

from duckflow.core.columns import Column
from duckflow.core.errors import DataError, suggest
from duckflow.core.graph import ModelNode, Query, Relation, TestNode
from duckflow.core.protocols import Scripts
from duckflow.core.quoting import identifier, identifiers, literal, subquery, union_all
from duckflow.core.templates import Run
from duckflow.parsing.facts import read_sql, substitute
from duckflow.project import dialects
from duckflow.project.late import LateRenderer, Live
from duckflow.project.linking import Origin


def unit_test_query(renderer: LateRenderer, test: TestNode, session: Scripts, run: Run) -> Query:
    model, unit = renderer.project.graph.nodes[test.inputs[0]], test.unit
    assert isinstance(model, ModelNode)
    assert unit
    live = Live(renderer, session, replace(run, incremental=False), model, unit)
    actual = _over_fixtures(test, live)
    columns, expected = session.columns(actual), unit["expect"]
    if isinstance(expected, str):
        named = [column.name for column in session.columns(expected)]
    else:
        named = list(dict.fromkeys(name for row in expected for name in row))
        _refuse_rounding(session, expected, columns)
        expected = _rows(expected, columns, model.name)
    names = identifiers(named or [column.name for column in columns])
    sides = (
        f"with _actual as materialized (select {names} from {subquery(actual)}), "
        f"_expected as (select {names} from {subquery(expected)})"
    )
    return Query(
        f"{sides} select 'unexpected' as diff, * from (from _actual except all from _expected) "
        "union all select 'missing', * from (from _expected except all from _actual)",
        untracked=live.untracked,
    )


def _refuse_rounding(
    session: Scripts, rows: Sequence[Mapping[str, Any]], columns: Sequence[Column]
) -> None:
    """An expected 1.5 must not pass for the 2 of an INTEGER column."""
    by_name = {column.name.lower(): column for column in columns}
    checks = {}
    for name, value in (item for row in rows for item in row.items()):
        column = by_name.get(str(name).lower())
        if (
            column
            and (column.digits or column.type == "DATE")
            and not isinstance(value, int | None)
        ):
            finer, text = "double" if column.digits else "timestamp", literal(str(value))
            is_rounded = (
                f"try_cast({text} as {column.type})::{finer} <> try_cast({text} as {finer})"
            )
            checks[f'it expects "{value}" in {name}, which is {column.type}'] = is_rounded
    if checks:
        [found] = session.rows(f"select {', '.join(checks.values())}")
        for message in compress(checks, found):
            raise DataError(message)


def _over_fixtures(test: TestNode, live: Live) -> str:
    """The model's SQL, with a fixture in the place of each relation that it reads."""
    linker, template = live.renderer.linker, test.query.template
    assert template
    assert live.unit_test
    assert live.node
    sql = dialects.in_duckdb(
        live.renderer.render(template, live)[0], live.node.config, live.columns
    )
    sql = linker.link(sql, Origin(template.place)).query.sql
    nodes, given = live.project.graph.nodes, live.unit_test["given"]
    fixtures = {}
    for key, fixture in given.items():
        node = nodes.get(key)
        if not isinstance(node, Relation):
            raise DataError(f'there is no model, seed or source "{key}"{suggest(key, nodes)}')
        fixtures[node.ref] = node, fixture
    replacements = {}
    for mention in read_sql(sql).tables:
        node, ref = linker.resolve(mention.parts)
        if node and ref not in fixtures:
            hint = "Add it under `given`; `rows: []` will do where it does not matter."
            raise DataError(
                f"the model reads {node.name}, for which there is no fixture", hint=hint
            )
        if ref:
            node, fixture = fixtures[ref]
            is_sql = isinstance(fixture, str)
            rows = fixture if is_sql else _rows(fixture, _columns(node, test, live), node.name)
            replacements[mention] = subquery(rows)
    return substitute(sql, replacements)


def _columns(node: Relation, test: TestNode, live: Live) -> list[Column]:
    if node.kind == "source" and (external := node.config.get("external_location")):
        return live.columns(f"select * from {external}")
    if live.session.kind_of(node.ref):
        return live.session.columns(f"from {node.ref.sql}")
    assert live.unit_test
    macros = live.overrides("macros")
    if node.key == test.owner and macros.get("is_incremental"):  # As its first build makes them.
        overrides = {**live.unit_test["overrides"], "macros": {**macros, "is_incremental": False}}
        first = replace(live, unit_test={**live.unit_test, "overrides": overrides})
        return live.session.columns(_over_fixtures(test, first))
    hint = "Build it first: its columns give the fixture its types."
    raise DataError(f"{node.name} has not been built", hint=hint)


def _rows(rows: Sequence[Mapping[str, Any]], columns: Sequence[Column], owner: str) -> str:
    """A column that a row leaves out is NULL."""
    known = {column.name.lower() for column in columns}
    selects = []
    for row in rows or [{}]:
        values = {str(name).lower(): value for name, value in row.items()}
        for name in values.keys() - known:
            raise DataError(
                f'a fixture has the column "{name}", but {owner} does not{suggest(name, known)}'
            )
        items = (
            f"cast({literal(values.get(c.name.lower()))} as {c.sql_type}) as {identifier(c.name)}"
            for c in columns
        )
        selects.append(f"select {', '.join(items)}")
    return union_all(selects) if rows else f"{selects[0]} limit 0"
