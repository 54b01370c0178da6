"""A project with one source, raw.t."""


def lay_out(project, files, columns=None, **options):
    """`files` is the content of data/t.csv, or contents by name. `columns` is types by name."""
    files = files if isinstance(files, dict) else {"t.csv": files}
    table = {"name": "t", "path": "data", **options}
    project.write({"models/sources.yml": {"sources": [{"name": "raw", "tables": [table]}]}})
    if columns:
        entries = [
            {"name": name, **(kind if isinstance(kind, dict) else {"type": kind})}
            for name, kind in columns.items()
        ]
        project.write({"schemas/raw.t.json": entries})
    for name, content in files.items():
        project.write({f"data/{name}": content.encode() if isinstance(content, str) else content})


def read(project, files, columns=None, **options):
    lay_out(project, files, columns, **options)
    project.build()
    return project.texts("raw.t")


def refusal(project, files, columns=None, **options):
    lay_out(project, files, columns, **options)
    return project.build(code=1).err
