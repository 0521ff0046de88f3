"""Rewrites the tests, so that each of them counts and the reply's names and objects cannot bend them."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Collection
from typing import Any

GUARDS = "_selfgym_guards"  # The tests find their `Guards` under this name.
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
# Tests patch the first three, and the compiler must see the last.
_LEFT_ALONE = ("input", "open", "print", "super")
_COMPARING_CALLS = ("isclose", "allclose", "array_equal", "approx", "eq")


def bound_names(tree: ast.AST) -> set[str]:
    """Every name that is given a value anywhere in it."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, (*FUNCTIONS, ast.ClassDef, ast.ExceptHandler)) and node.name:
            names.add(node.name)
    return names


def called_name(node: ast.AST | None) -> str:
    called = node.func if isinstance(node, ast.Call) else None
    return str(getattr(called, "attr", getattr(called, "id", "")))


def is_check(node: ast.AST) -> bool:
    if isinstance(node, (ast.If, ast.Try)):
        return any(isinstance(inner, ast.Raise) or called_name(inner) == "fail" for inner in ast.walk(node))
    head = node.items[0].context_expr if isinstance(node, ast.With) else getattr(node, "value", None)
    return isinstance(node, ast.Assert) or called_name(head).startswith(("assert", "raises", "warns"))


class Rewriter(ast.NodeTransformer):
    """`asked` are the builtins that the reply may replace. `renamed` are the tests' names that it has too."""

    def __init__(self, tree: ast.Module, asked: Collection[str], renamed: Collection[str]) -> None:
        bound = bound_names(tree)
        public = {name for name in vars(builtins) if not name.startswith("_")}
        self._builtins = public - bound - {*asked, *_LEFT_ALONE}
        self._renamed = renamed
        self._has_mock = any(
            isinstance(node, (ast.Import, ast.ImportFrom)) and "mock" in ast.dump(node)
            for node in ast.walk(tree)
        )
        for node in tree.body:
            if isinstance(node, FUNCTIONS) and node.name in renamed:
                node.name = own_name(node.name)

    def visit(self, node: ast.AST) -> Any:
        counts = isinstance(node, ast.stmt) and is_check(node)
        new = ast.copy_location(super().visit(node), node)
        return [ast.copy_location(ast.Expr(_guard("checked")), node), new] if counts else new

    def visit_Module(self, node: ast.Module) -> Any:
        self.generic_visit(node)
        node.body = _with_hidden_tests(node.body)
        return ast.fix_missing_locations(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> Any:
        self.generic_visit(node)
        node.body = _with_hidden_tests(node.body)
        return node

    def visit_match_case(self, node: Any) -> Any:
        """Only plain names may stand in a pattern."""
        pattern, node.pattern = node.pattern, None
        self.generic_visit(node)
        node.pattern = pattern
        return node

    def visit_alias(self, node: ast.alias) -> Any:
        if (node.asname or node.name) in self._renamed:
            node.asname = own_name(node.asname or node.name)
        return node

    def visit_Name(self, node: ast.Name) -> Any:
        if node.id in self._renamed:
            return ast.Name(own_name(node.id), node.ctx)
        if node.id in self._builtins:
            return ast.Attribute(
                ast.Attribute(ast.Name(GUARDS, ast.Load()), "builtins", ast.Load()), node.id, node.ctx
            )
        return self._wildcard_or(node, node.id)

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        self.generic_visit(node)
        return (
            self._wildcard_or(node, node.attr)
            if getattr(node.value, "id", getattr(node.value, "attr", "")).endswith("mock")
            else node
        )

    def visit_Compare(self, node: ast.Compare) -> Any:
        self.generic_visit(node)
        if all(isinstance(operator, (ast.Is, ast.IsNot)) for operator in node.ops):
            return node
        node.left = _guarded("compared", node.left)
        for index, operator in enumerate(node.ops):
            guard = "searched" if isinstance(operator, (ast.In, ast.NotIn)) else "compared"
            node.comparators[index] = _guarded(guard, node.comparators[index])
        return node

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        self.generic_visit(node)
        if isinstance(node.op, ast.Sub):
            node.left, node.right = _guarded("compared", node.left), _guarded("compared", node.right)
        return node

    def visit_Call(self, node: ast.Call) -> Any:
        name = called_name(node)
        self.generic_visit(node)
        if name in _COMPARING_CALLS or (name.startswith("assert") and not name.startswith("assertIs")):
            node.args = [_guarded("compared", each) for each in node.args]
        return node

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> Any:
        only_prints = all(
            isinstance(each, (ast.Pass, ast.Continue)) or called_name(getattr(each, "value", None)) == "print"
            for each in node.body
        )
        self.generic_visit(node)
        if only_prints:
            node.body.insert(0, ast.Expr(_guard("caught")))
        return node

    def _wildcard_or(self, node: ast.Name | ast.Attribute, name: str) -> ast.expr:
        if name == "ANY" and self._has_mock and isinstance(node.ctx, ast.Load):
            return ast.Attribute(ast.Name(GUARDS, ast.Load()), "wildcard", ast.Load())
        return node


def own_name(name: str) -> str:
    """What one of the tests' names becomes where the reply has it too."""
    return f"{name}_of_tests"


def _guard(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Name(GUARDS, ast.Load()), name, ast.Load()), list(arguments), [])


def _guarded(name: str, node: ast.expr) -> ast.expr:
    return (
        node if isinstance(node, (ast.Constant, ast.Starred)) else ast.copy_location(_guard(name, node), node)
    )


def _with_hidden_tests(body: list[ast.stmt]) -> list[ast.stmt]:
    """A test that a later one of the same name would replace also gets a name of its own."""
    last = {getattr(node, "name", ""): node for node in body}
    kept = []
    for node in body:
        kept.append(node)
        name = getattr(node, "name", "")
        is_test = name.startswith(("test", "Test")) or name in ("check", own_name("check"))
        if is_test and last[name] is not node:
            alias = ast.Name(f"{name}_at_line_{node.lineno}", ast.Store())
            kept.append(ast.copy_location(ast.Assign([alias], ast.Name(name, ast.Load())), node))
    return kept
