"""What a piece of Python may depend on besides its text, as far as reading it can tell.

Where it cannot tell, the answer is that the code has to run every time.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

GAP = "_gap_"  # In the place of what an f-string fills in.
_VARYING_MODULES = {
    "random", "secrets", "socket", "subprocess", "urllib", "urllib3", "http", "requests", "httpx",
    "aiohttp", "boto3", "fsspec", "sqlite3", "sqlalchemy", "psycopg", "psycopg2", "importlib",
}  # fmt: skip
_VARYING_CALLS = {
    "now", "utcnow", "today", "time_ns", "uuid1", "uuid4", "urandom", "default_rng", "listdir",
    "scandir", "walk", "iterdir", "glob", "rglob", "popen", "system",
}  # fmt: skip
_VARYING_BUILT_INS = ("exec", "eval", "input", "__import__")
_VARYING_NAMES = (
    "time.time", "time.strftime", "time.localtime", "time.gmtime", "time.ctime", "sys.path",
    "np.random", "numpy.random",
)  # fmt: skip
_READING = re.compile(
    r"open|(read|scan)_\w+|from_(csv\w*|parquet)|loadtxt|genfromtxt|dataset|load_workbook"
    "|(Parquet|Excel|Zip)File"
)
_MAKING_TIMES = ("Timestamp", "to_datetime", "datetime64")
_LOADERS = ("np.load", "numpy.load", "joblib.load", "torch.load")
_NOT_FILES = ("read_all", "read_next_batch", "read_pandas")
_VARYING_SQL = re.compile(r"(?i)\b(now|today|random|\w*uuid\w*)\s*\(|\bcurrent_(date|time)")
_WRITING = re.compile(r"(to|write|save|dump|sink)\w*|\w*(Path|Writer)|open|ZipFile")
_FILE_NAME = re.compile(r"[\w./-]+\.[a-z]\w{1,7}")
_QUERY = re.compile(r"(?is)^\s*from\b.*|\b(?:with|select)\b.*")


@dataclass
class Influences:
    files: list[str] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)  # Of the environment.
    queries: list[tuple[int, str]] = field(default_factory=list)  # Text that may be SQL, by line.
    untracked: str = ""
    sorts: bool = False

    @classmethod
    def of(cls, trees: Iterable[ast.Module]) -> "Influences":
        found = cls()
        for tree in trees:
            found._read(tree)
        return found

    def _read(self, tree: ast.Module) -> None:
        variables = _texts_by_variable(tree)
        settled: set[ast.AST] = set()  # Nodes that a parent has accounted for.
        for node in ast.walk(tree):
            if node in settled:
                continue
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._imports(node)
            elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                settled.add(node.value)  # A docstring.
            elif isinstance(node, ast.Call | ast.Subscript) and (name := _variable(node)):
                self.variables.append(name)
                settled.update(ast.walk(node.func if isinstance(node, ast.Call) else node.value))
            elif isinstance(node, ast.Call):
                self._call(node, variables)
            elif isinstance(node, ast.Attribute | ast.Name):
                name = ast.unparse(node)
                if name in _VARYING_NAMES or name.rpartition(".")[2] in ("environ", "getenv"):
                    self.untracked = f"it uses {name}"
            elif isinstance(node, ast.Constant | ast.JoinedStr) and (text := _text(node)):
                settled.update(getattr(node, "values", ()))
                self._words(text, node.lineno)

    def _imports(self, node: ast.Import | ast.ImportFrom) -> None:
        base = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        for name in (base + each.name for each in node.names):
            if name.startswith("urllib.parse"):
                continue
            if name.partition(".")[0] in _VARYING_MODULES or name in _VARYING_NAMES:
                self.untracked = f"it imports {name}"

    def _call(self, call: ast.Call, variables: Mapping[str, list[str]]) -> None:
        name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
        self.sorts |= name.startswith(("sort", "order"))
        if name in _VARYING_CALLS or getattr(call.func, "id", "") in _VARYING_BUILT_INS:
            self.untracked = f"it calls {name}()"
        elif _is_query(call, name):
            first = call.args[0]
            texts = [text] if (text := _text(first)) else variables.get(ast.unparse(first), [])
            if not texts:
                self.untracked = f"what its {name}() reads is only known when it runs"
            elif name in ("table", "view"):
                self.queries += [(call.lineno, f"from {text}") for text in texts]
        elif _reads(call, name):
            path = _path(call, name)
            if path and GAP not in path and "://" not in path and not name.startswith("read_sql"):
                self.files.append(path)
            else:
                self.untracked = f"what its {name}() reads is only known when it runs"
        elif name in _MAKING_TIMES and {"now", "today"} & {*map(_text, call.args)}:
            self.untracked = "it reads the clock"
        elif not _WRITING.fullmatch(name):
            self.files += filter(_FILE_NAME.fullmatch, filter(None, map(_text, call.args)))

    def _words(self, text: str, line: int) -> None:
        if varying := _VARYING_SQL.search(text):
            self.untracked = f"its SQL has {varying[1] or varying[0]}"
        self.sorts |= bool(re.search(r"(?i)\border\s+by\b", text))
        if query := _QUERY.search(text):
            self.queries.append((line, query[0]))


def _text(node: ast.AST) -> str | None:
    if isinstance(node, ast.JoinedStr):
        return "".join(_text(part) or GAP for part in node.values)
    if isinstance(node, ast.FormattedValue) and ast.unparse(node.value).endswith(".this"):
        return "_this_"
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _texts_by_variable(tree: ast.Module) -> dict[str, list[str]]:
    """The variables that are only ever given a text which stands in the code."""
    nodes = list(ast.walk(tree))
    assigned = {n.targets[0]: _text(n.value) for n in nodes if isinstance(n, ast.Assign)}
    found = defaultdict(list)
    for node in nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            found[node.id].append(assigned.get(node) or "")
    return {name: texts for name, texts in found.items() if all(texts)}


def _is_query(call: ast.Call, name: str) -> bool:
    if not call.args or ast.unparse(call.func) in ("table", "pa.table", "pyarrow.table"):
        return False
    is_view = name == "view" and bool(_text(call.args[0]))  # Arrays have that method too.
    return is_view or name in ("table", "sql", "execute", "from_query")


def _variable(node: ast.Call | ast.Subscript) -> str | None:
    """The environment variable that it reads, if it names one."""
    if isinstance(node, ast.Call):
        owner, keys = node.func, node.args[:1]
    else:
        owner, keys = node.value, [node.slice]
    if not keys or not isinstance(keys[0], ast.Constant):
        return None
    is_lookup = ast.unparse(owner).removeprefix("os.") in ("environ", "environ.get", "getenv")
    return _text(keys[0]) if is_lookup else None


def _reads(call: ast.Call, name: str) -> bool:
    if name in ("open", "ZipFile"):
        modes = [*call.args[:2], *(each.value for each in call.keywords if each.arg == "mode")]
        return not any(re.fullmatch("[wax][bt]?", _text(mode) or "") for mode in modes)
    is_reader = _READING.fullmatch(name) and name not in _NOT_FILES
    return bool(is_reader) or (name == "load" and ast.unparse(call.func) in _LOADERS)


def _path(call: ast.Call, name: str) -> str | None:
    """Of `read_csv("x")`, or of `Path("x").read_text()`."""
    owner = getattr(call.func, "value", None)
    if isinstance(owner, ast.Call) and ast.unparse(owner.func).endswith("Path"):
        return _text(owner.args[0]) if len(owner.args) == 1 else None
    is_method_of_path = name in ("read_text", "read_bytes") or (
        name == "open" and owner is not None
    )
    return _text(call.args[0]) if call.args and not is_method_of_path else None
