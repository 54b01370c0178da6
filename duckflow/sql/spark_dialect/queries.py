"""Translate a query. Spark's rules go by types, so the database is asked for each column's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

from sqlglot import exp

from duckflow.core.columns import Column
from duckflow.core.errors import EngineError
from duckflow.core.quoting import identifier, identifiers
from duckflow.sql.spark_dialect.expressions import Expressions, unknown, written
from duckflow.sql.spark_dialect.functions import AGGREGATES
from duckflow.sql.spark_dialect.syntax import parse
from duckflow.sql.spark_dialect.values import NULL, Value, cast, refusal, wider

_ENDINGS = {"with_", "order", "limit", "offset"}
_CLAUSES = {"expressions", "from_", "joins", "laterals", "where", "group", "having", "distinct"}
_UNSIGNED = {"UTINYINT": "SMALLINT", "USMALLINT": "INTEGER", "UINTEGER": "BIGINT"}
# What Spark takes DuckDB's other types for.
_STAND_INS = {**_UNSIGNED, "UBIGINT": "DECIMAL(20,0)", "HUGEINT": "DECIMAL(38,0)"}


def translate(sql: str, columns: Callable[[str], list[Column]], ansi: bool) -> str:
    """`columns` describes a query in DuckDB's dialect."""
    query = parse(sql)
    for item in query.selects:
        if not _name_of(item):
            raise refusal(f"the name of the column `{item.sql('spark')}`", "Name it with AS.")
    return _Scope(cache(columns), ansi).query(query)


@dataclass(frozen=True)
class _Scope:
    columns: Callable[[str], list[Column]]
    ansi: bool
    # Puts a query where it sees the CTEs and the outer queries' columns that this one sees.
    enclose: Callable[[str], str] = str

    def describe(self, select: str) -> list[Column]:
        return self.columns(self.enclose(select))

    def query(self, node: exp.Expr) -> str:
        if isinstance(node, exp.Subquery):
            _only(node, {"this"})
            return self.query(node.this)
        scope, ctes = self, []
        if with_ := node.args.get("with_"):
            _only(with_, {"expressions"})
            for cte in with_.expressions:
                ctes.append(f"{cte.args['alias'].sql('duckdb')} as ({scope.query(cte.this)})")
                scope = scope._within(f"with {ctes[-1]} from (", ")")
        if isinstance(node, exp.SetOperation):
            body = scope._combined(node)
        elif isinstance(node, exp.Select):
            body = scope._select(node)
        else:
            raise unknown(node)
        for key in ("limit", "offset"):
            if clause := node.args.get(key):
                if not clause.expression.is_int:
                    raise unknown(clause)
                body += f"\n{key} {clause.expression.name}"
        return f"with {', '.join(ctes)}\n{body}" if ctes else body

    def _within(self, before: str, after: str) -> "_Scope":
        return replace(self, enclose=lambda select: self.enclose(before + select + after))

    def _combined(self, node: exp.SetOperation) -> str:
        _only(node, {"this", "expression", "distinct", *_ENDINGS})
        sides = [self.query(node.this), self.query(node.expression)]
        left, right = map(self._types, (node.this, node.expression), sides)
        if len(left) != len(right):
            raise EngineError(
                f"the sides of a {node.key.upper()} differ in their number of columns"
            )
        kinds = [wider(a, b, self.ansi) for a, b in zip(left, right, strict=True)]
        names = [column.name for column in self.describe(sides[0])]
        for index, own in enumerate((left, right)):
            values = (cast(Value(f"#{n + 1}", own[n]), k, self.ansi) for n, k in enumerate(kinds))
            items = ", ".join(f"{v} as {identifier(n)}" for v, n in zip(values, names, strict=True))
            if own != kinds:
                sides[index] = f"select {items} from ({sides[index]})"
        sql = f"({sides[0]})\n{node.key}{' all' * (not node.args.get('distinct'))}\n({sides[1]})"
        whole = exp.Select(expressions=[exp.Star()], order=node.args.get("order"))
        return self._clauses(whole, f"\nfrom ({sql})") if node.args.get("order") else sql

    def _types(self, node: exp.Expr, sql: str) -> list[str]:
        kinds = [column.sql_type for column in self.describe(sql)]
        items = node.selects if isinstance(node, exp.Query) else []
        if len(items) == len(kinds):
            return [
                NULL if type(i.unalias()) is exp.Null else k
                for i, k in zip(items, kinds, strict=True)
            ]
        return kinds

    def _select(self, node: exp.Select) -> str:
        _only(node, {*_CLAUSES, *_ENDINGS, "hint"})
        tables = f"\nfrom {self._table(node.args['from_'].this)}" if node.args.get("from_") else ""
        for join in node.args.get("joins") or ():
            tables += self._join(join, tables)
        for view in node.args.get("laterals") or ():
            tables += self._exploded(view, tables)
        return self._clauses(node, tables)

    def _table(self, node: exp.Expr) -> str:
        alias = f" as {node.args['alias'].sql('duckdb')}" if node.args.get("alias") else ""
        if isinstance(node, exp.Subquery):
            _only(node, {"this", "alias"})
            return f"({self.query(node.this)}){alias}"
        if not isinstance(node, exp.Table) or not isinstance(node.this, exp.Identifier):
            raise unknown(node)
        _only(node, {"this", "db", "catalog", "alias"})
        return ".".join(identifier(part.name) for part in node.parts) + alias

    def _join(self, join: exp.Join, tables: str) -> str:
        _only(join, {"this", "on", "using", "side", "kind"})
        table = self._table(join.this)
        kind = join.kind if join.kind in ("SEMI", "ANTI") else join.side
        if using := [column.name for column in join.args.get("using") or ()]:
            keys = identifiers(using)
            left, right = (self.describe(f"select {keys} {t}") for t in (tables, f"from {table}"))
            if [column.sql_type for column in left] != [column.sql_type for column in right]:
                raise refusal("USING with columns of different types", "Join with ON.")
            return f"\n{kind} join {table} using ({keys})"
        condition = join.args.get("on") or exp.true()
        sql = self._expressions(f"{tables} cross join {table}").value(condition)
        return f"\n{kind} join {table} on {sql}"

    def _exploded(self, view: exp.Lateral, tables: str) -> str:
        _only(view, {"this", "view", "alias"})
        if view.this.name.lower() != "explode" or len(view.alias_column_names) != 1:
            raise unknown(view)
        array = self._expressions(tables).value(view.this.expressions[0])
        return f"\ncross join unnest({array}) as {view.args['alias'].sql('duckdb')}"

    def _clauses(self, node: exp.Select, tables: str) -> str:
        aliases = {e.alias.lower(): e.this for e in node.expressions if isinstance(e, exp.Alias)}
        plain = self._expressions(tables, aliases)
        items = [self._item(expression, plain, node, tables) for expression in node.expressions]
        sql = f"select {'distinct ' * bool(node.args.get('distinct'))}{', '.join(items)}{tables}"
        if where := node.args.get("where"):
            sql += f"\nwhere {plain.value(where.this)}"
        grouped = set()
        if group := node.args.get("group"):
            grouped = {expression.name.lower() for expression in group.expressions}
            for key in list(group.iter_expressions()):
                sets = (exp.Rollup, exp.Cube, exp.GroupingSets)
                for member in key.expressions if isinstance(key, sets) else [key]:
                    for leaf in member.expressions if isinstance(member, exp.Tuple) else [member]:
                        leaf.replace(written(plain.value(leaf)))
            sql += f"\ngroup by {_grouping(group)}"
        if having := node.args.get("having"):
            outputs = self._expressions(tables, aliases, aliases.keys() - grouped)
            sql += f"\nhaving {outputs.value(having.this)}"
        if order := node.args.get("order"):
            outputs = self._expressions(tables, aliases, set(aliases))
            keys = ", ".join(map(outputs.sort_key, order.expressions))
            if any(column.name.lower() in aliases for column in order.find_all(exp.Column)):
                # DuckDB would take a translated key's columns for the aliases again.
                keys = ", ".join(self._sort_key(k, node, outputs) for k in order.expressions)
            sql += f"\norder by {keys}"
        return sql

    def _sort_key(self, key: exp.Ordered, node: exp.Select, outputs: Expressions) -> str:
        is_alias = isinstance(key.this, exp.Column) and not key.this.table
        if is_alias and key.this.name.lower() in map(str.lower, node.named_selects):
            by_name = replace(outputs, column=lambda column: Value(identifier(column.name), NULL))
            return by_name.sort_key(key)
        return outputs.sort_key(key)

    def _item(self, item: exp.Expr, plain: Expressions, node: exp.Select, tables: str) -> str:
        if type(item) is exp.Star:
            _only(item, set())
            return self._star(node, tables)
        if isinstance(item, exp.Column) and item.is_star:
            _only(item.this, set())
            return item.sql("duckdb", comments=False)
        value = plain.value(item.unalias())
        name = _name_of(item)
        return f"{value} as {identifier(name)}" if name else value.sql

    def _star(self, node: exp.Select, tables: str) -> str:
        """Spark puts the columns of USING first."""
        joins = reversed(node.args.get("joins") or ())
        keys = [column.name.lower() for join in joins for column in join.args.get("using") or ()]
        if not keys:
            return "*"
        names = [column.name for column in self.describe(f"select * {tables}")]
        return identifiers(
            sorted(
                names,
                key=lambda n: (
                    [*keys, n.lower()].index(n.lower()) if n.lower() in keys else len(keys)
                ),
            )
        )

    def _expressions(
        self, tables: str, aliases: dict[str, exp.Expr] | None = None, first: set[str] | None = None
    ) -> Expressions:
        """The aliases in `first` win over the tables' columns; the others come after them."""
        inner = self._within("select (from (", f") select #1) {tables}")
        column = partial(self._column, tables, aliases or {}, first or set())
        return Expressions(column, inner._scalar, self.ansi)

    def _scalar(self, node: exp.Expr) -> Value:
        sql = self.query(node)
        return Value(f"({sql})", self.describe(sql)[0].sql_type)

    def _column(
        self, tables: str, aliases: dict[str, exp.Expr], first: set[str], node: exp.Column
    ) -> Value:
        sql, name = ".".join(identifier(part.name) for part in node.parts), node.name.lower()
        is_alias = not node.table and name in aliases
        if not (is_alias and name in first and not _is_aggregated(node)):
            try:
                kind = self.describe(f"select {sql} {tables}")[0].sql_type
            except EngineError:
                if not is_alias:
                    raise
            else:
                seen = _STAND_INS.get(kind)
                return Value(f"{sql}::{seen}", seen) if seen else Value(sql, kind)
        others = {key: value for key, value in aliases.items() if key != name}
        return self._expressions(tables, others).value(aliases[name])


def _name_of(item: exp.Expr) -> str:
    """What Spark calls a column of the result, or "" where that is not known."""
    match item:
        case exp.Alias() | exp.Column() | exp.Star():
            return item.alias_or_name
        case exp.Cast(this=exp.Column() as column):
            return column.name
        case exp.Anonymous(expressions=[exp.Star()]) if item.name.lower() == "count":
            return "count(1)"
        case exp.Anonymous(expressions=[exp.Column() | exp.Literal(is_int=True) as only]):
            is_plain = item.name.lower() in ("count", "sum", "avg", "min", "max")
            return f"{item.name.lower()}({only.name})" * is_plain
    return ""


def _grouping(group: exp.Group) -> str:
    keys = ", ".join(expression.sql("duckdb", comments=False) for expression in group.expressions)
    others = [
        expression for expression in group.iter_expressions() if expression.arg_key != "expressions"
    ]
    match others:
        case []:
            return "all" if group.args.get("all") else keys
        case [exp.Rollup(expressions=[]) | exp.Cube(expressions=[]) as kind]:  # WITH CUBE
            return f"{kind.key} ({keys})"
        case [only] if not keys:
            return only.sql("duckdb", comments=False)
    raise unknown(group)


def _is_aggregated(node: exp.Expr) -> bool:
    call = node.find_ancestor(exp.Anonymous, exp.Select)
    return isinstance(call, exp.Anonymous) and (
        call.name.lower() in AGGREGATES or _is_aggregated(call)
    )


def _only(node: exp.Expr, known: set[str]) -> None:
    for key, value in node.args.items():
        if value and key not in known:
            part = value[0] if isinstance(value, list) else value
            raise unknown(part if isinstance(part, exp.Expr) else node)
