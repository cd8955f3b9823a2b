"""Joins a project's own modules into one file."""

import ast
from pathlib import Path

from torchrepro_minify.contract.parsing import parse
from torchrepro_minify.intake import Project


class _Flattener:
    def __init__(self, project: Project, entry: Path) -> None:
        self._project, self._sources = project, set(project.sources)
        self._roots = [
            entry.parent,
            project.root,
            *map(Path, filter(None, project.env.get("PYTHONPATH", "").split(":"))),
        ]
        self._done: set[Path] = set()
        self._modules: set[str] = set()
        self.body: list[ast.stmt] = []

    def _find(self, name: str, roots: list[Path]) -> Path | None:
        bases = [root.joinpath(*filter(None, name.split("."))) for root in roots]
        paths = (path for base in bases for path in (base.parent / f"{base.name}.py", base / "__init__.py"))
        return next((path for path in paths if path in self._sources), None)

    def add(self, path: Path, is_entry: bool = False) -> None:
        if path in self._done:
            return
        self._done.add(path)
        flattener = self

        class Imports(ast.NodeTransformer):
            def visit_Import(self, node: ast.Import | ast.ImportFrom) -> list[ast.stmt]:
                return flattener._inline(node, path) or [ast.Pass()]

            visit_ImportFrom = visit_Import

            def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
                if ast.unparse(node.value) in flattener._modules and ast.unparse(node) not in flattener._modules:
                    return ast.Name(node.attr, node.ctx)
                return self.generic_visit(node)

        statements = Imports().visit(parse(self._project.text(path))).body
        self.body += [
            s for s in statements if is_entry or not (isinstance(s, ast.If) and "__main__" in ast.unparse(s.test))
        ]

    def _inline(self, node: ast.Import | ast.ImportFrom, importer: Path) -> list[ast.stmt]:
        """What is left of an import once the project's own modules in it have been added."""
        if isinstance(node, ast.Import):
            own = {alias: found for alias in node.names if (found := self._find(alias.name, self._roots))}
            for alias, found in own.items():
                self.add(found)
                self._modules.add(alias.asname or alias.name)
            return [ast.Import([alias]) for alias in node.names if alias not in own]
        roots = [importer.parents[node.level - 1]] if node.level else self._roots
        if node.module == "__future__":
            self.body.insert(0, node)
            return []
        module = self._find(node.module or "", roots)
        inner = {
            alias: found for alias in node.names if (found := self._find(f"{node.module or ''}.{alias.name}", roots))
        }
        for found in filter(None, [module, *inner.values()]):
            self.add(found)
        self._modules.update(alias.asname or alias.name for alias in inner)
        if module is None and not inner:
            return [node]
        return [parse(f"{a.asname} = {a.name}").body[0] for a in node.names if a.asname and a not in inner]


def flattened(project: Project) -> ast.Module | None:
    """None where a launcher stands between the command and the script."""
    module = project.root.joinpath(*project.entry.split("."))
    paths = [module.with_suffix(".py"), module / "__main__.py"] if project.is_module else [project.root / project.entry]
    if (entry := next((path for path in paths if path in project.sources), None)) is None:
        return None
    flattener = _Flattener(project, entry)
    flattener.add(entry, is_entry=True)
    futures = [node for node in flattener.body if isinstance(node, ast.ImportFrom) and node.module == "__future__"]
    arguments = parse(f"sys.argv[1:] = {list(project.args)!r}").body if project.args else []
    return ast.Module([*futures, *arguments, *(node for node in flattener.body if node not in futures)], [])
