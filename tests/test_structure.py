"""The shape of the package. `lint-imports` checks its layers."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from importlib.util import find_spec
from pathlib import Path

import streammerge as sm
from streammerge.connectors.connector import CONNECTORS
from streammerge.formats.names import FORMATS
from streammerge.operations.operation import OPERATIONS

PACKAGE = Path(sm.__file__).parent


def test_no_module_imports_itself_by_any_route():
    """Imports inside functions, and those for type checkers, count too."""
    paths = {".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}
    graph = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text())):
            for alias in node.names if isinstance(node, ast.ImportFrom) else ():
                graph[name].add(module if (module := f"{node.module}.{alias.name}") in paths else node.module)
    assert set(TopologicalSorter(graph).static_order()) >= set(paths)


def test_no_field_is_written_from_another_package():
    """This goes by the fields' names, so it misses one whose name a class of the writer's own package has too."""
    owners, writes = defaultdict(set), set()
    for path in PACKAGE.rglob("*.py"):
        package = path.relative_to(PACKAGE).parts[0]
        for node in ast.walk(ast.parse(path.read_text())):
            for line in node.body if isinstance(node, ast.ClassDef) else ():
                if isinstance(line, ast.AnnAssign | ast.Assign):
                    owners[ast.unparse(getattr(line, "target", None) or line.targets[0])].add(package)
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                is_own = ast.unparse(node.value) == "self"
                owners[node.attr].add(package) if is_own else writes.add((package, ast.unparse(node)))
    of_libraries = {"record.args", "console.width", "file.closed"}
    names = {write: write[1].rpartition(".")[2] for write in writes if write[1] not in of_libraries}
    assert [write for write, name in names.items() if owners[name] and write[0] not in owners[name]] == []


def test_every_descriptor_has_its_name_and_loads():
    for registry in (OPERATIONS, CONNECTORS, FORMATS):
        assert all(registry[name].name == name for name in registry.own)
    for connector in map(CONNECTORS.get, CONNECTORS.own):
        if not connector.needs or find_spec(connector.needs):
            assert connector.load("inputs") and (not connector.output or connector.load("sink"))


def test_a_new_operation_is_its_own_code_and_one_registration(tmp_path, monkeypatch, quick_cli):
    monkeypatch.setitem(OPERATIONS.own, "head", "tests.new_operation:HEAD")
    (tmp_path / "a.csv").write_text("n\n1\n2\n3\n")
    assert quick_cli("head", "a.csv", "--count", "2").stdout == "n\n1\n2\n"
    assert '"count"' in quick_cli("check", "--schema").stdout
    job = 'state = "state"\ninputs = [{path = "a.csv"}]\noutputs = [{path = "out.csv"}]\n[head]\ncount = '
    (tmp_path / "job.toml").write_text(f"{job}1")
    assert quick_cli("check", "job.toml").code == quick_cli("run", "job.toml").code == quick_cli("run", "job.toml").code
    assert (tmp_path / "out.csv").read_text() == "n\n1\n"
    (tmp_path / "job.toml").write_text(f"{job}2")
    quick_cli("check", "job.toml").assert_error(2, "operation.count was 1")
