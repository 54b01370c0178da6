"""The SQL of a view that reads checked files where they are.

A group is what is stored of the files that one query reads: the query with a gap for their paths.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from duckflow.core.quoting import file_list, literal, union_all
from duckflow.ingest.inputs import InputFile
from duckflow.state.file_digests import Stamp
from duckflow.state.file_guard import content_checks, files_unchanged, same_contents

if TYPE_CHECKING:
    from duckflow.ingest.checked_cast import Part

Group = dict[str, Any]


def group_of(part: "Part") -> Group:
    before, _, after = part.select.partition(file_list(file.path for file in part.files))
    labels = [file.label for file in part.files]
    return {
        "sql": [before, after],
        "same_header": part.same_header.split(file_list([part.files[0].path])),
        "files": labels,
        "sha1": content_checks({file.label: file.path for file in part.files})
        if part.is_text
        else {},
        "rows": part.rows,
    }


def merged(groups: Iterable[Group]) -> list[Group]:
    by_sql: dict[tuple[str, ...], Group] = {}
    for group in groups:
        sql = (*group["sql"], *group.get("same_header", ()))
        if known := by_sql.get(sql):
            files, rows = sorted(known["files"] + group["files"]), known["rows"] + group["rows"]
            sha1 = {**known.get("sha1", {}), **group.get("sha1", {})}
            group = {**group, "files": files, "rows": rows, "sha1": sha1}
        by_sql[sql] = group
    return list(by_sql.values())


def select(
    groups: Sequence[Group], files: Mapping[str, InputFile], stamps: Mapping[str, Stamp]
) -> str | None:
    if not groups:
        return None
    selects = [file_list(files[label].path for label in g["files"]).join(g["sql"]) for g in groups]
    rows = union_all(selects)
    labels = [label for group in groups for label in group["files"]]
    by_path = {files[label].path: stamps[label] for label in labels}
    # Columns are read by position, so a file that was saved again must not be read at all.
    return f"select * from ({rows}) where {files_unchanged(by_path, _same_contents(groups, files))}"


def _same_contents(groups: Sequence[Group], files: Mapping[str, InputFile]) -> str:
    """A file's time can be set back. duckflow tells by its change time; others get this query."""
    sha1 = {files[label].path: seen for g in groups for label, seen in g.get("sha1", {}).items()}
    checks = [same_contents(sha1)] if sha1 else []
    checks += [
        file_list([files[label].path]).join(group["same_header"])
        for group in groups
        if len(group.get("same_header", ())) > 1
        for label in group["files"]
        if files[label].path not in sha1
    ]
    if not checks:
        return "true"
    every = f"select bool_and(coalesce(#1, false)) from ({union_all(checks)})"
    return f"(from query(coalesce(getvariable('duckflow'), {literal(every)})))"
