"""What a piece of Python may depend on besides its text, as far as reading it can tell.

Where it cannot tell, the answer is that the code has to run every time.
"""

import ast
import re
from collections.abc import Iterable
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
_VARYING_NAMES = ("time.time", "sys.path", "np.random", "numpy.random")
_READING = re.compile(
    r"open|(read|scan)_\w+|from_(csv\w*|parquet)|loadtxt|genfromtxt|dataset|ParquetFile|load_workbook"
)
_LOADERS = ("np.load", "numpy.load", "joblib.load", "torch.load")
_NOT_FILES = ("read_all", "read_next_batch", "read_pandas")
_VARYING_SQL = re.compile(r"(?i)\b(now|today|random|\w*uuid\w*)\s*\(|\bcurrent_(date|time)")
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
                self._call(node)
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

    def _call(self, call: ast.Call) -> None:
        name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
        self.sorts |= name.startswith(("sort", "order"))
        if name in _VARYING_CALLS or getattr(call.func, "id", "") in _VARYING_BUILT_INS:
            self.untracked = f"it calls {name}()"
        elif name in ("table", "view") and call.args and (table := _text(call.args[0])):
            self.queries.append((call.lineno, f"from {table}"))
        elif _reads(call, name):
            path = _path(call, name)
            if path and GAP not in path and "://" not in path and not name.startswith("read_sql"):
                self.files.append(path)
            else:
                self.untracked = f"what its {name}() reads is only known when it runs"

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
    if name == "open":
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
