"""Python sources, by LibCST."""

from __future__ import annotations

import contextlib
import itertools
import warnings
from collections.abc import Sequence
from pathlib import Path

import libcst as cst
from libcst.helpers import get_full_name_for_node
from libcst.metadata import MetadataWrapper, PositionProvider

from uffmig.compat.porting.code import Code, ParseError, Source, Span

_CONSTANTS = {"True": True, "False": False, "None": None}
_OPERATORS = {cst.Add: "+", cst.Subtract: "-", cst.Multiply: "*", cst.Divide: "/", cst.LeftShift: "<<"}
_BRANCHES = (cst.If, cst.IfExp, cst.For, cst.While, cst.ExceptHandler, cst.MatchCase, cst.BooleanOperation)
_TRIVIA = (cst.BaseParenthesizableWhitespace, cst.TrailingWhitespace, cst.EmptyLine, cst.Newline, cst.Comma, cst.Dot)


def read_python(path: Path, content: bytes) -> Source:
    try:
        module = cst.parse_module(content)
    except cst.ParserSyntaxError as error:
        raise ParseError(error.raw_line, "It is not valid Python 3. If it is Python 2, convert it first.") from error
    except (SyntaxError, UnicodeError, LookupError, cst.CSTValidationError) as error:
        raise ParseError(1, f"It is not valid Python 3 in its stated encoding, or else UTF-8 ({error}).") from error
    source = Source(path, "python", content.decode(module.encoding), module.encoding, module.default_indent)
    if module.code.rstrip() != source.text.rstrip() or module.default_newline == "\r":
        raise ParseError(1, "LibCST does not give its text back unchanged. Check its line endings and its spacing.")
    _Reader(source, module).read(module, None)
    return source


class _Reader:
    def __init__(self, source: Source, module: cst.Module) -> None:
        self._source = source
        self._positions = MetadataWrapper(module, unsafe_skip_copy=True).resolve(PositionProvider)
        self._line_starts = [0, *itertools.accumulate(len(line) + 1 for line in source.text.split("\n"))]
        self._codes: dict[cst.CSTNode, Code] = {}
        source.add((0, len(source.text)), None, "block")
        source.comments = [self._span(node) for node in self._positions if isinstance(node, cst.Comment)]

    def read(self, node: cst.CSTNode, parent: Code | None) -> None:
        if isinstance(node, _TRIVIA):
            return
        if isinstance(node, cst.Module | cst.SimpleStatementLine):
            for statement in node.body:
                self.read(statement, parent or self._source.root)
            return
        if isinstance(node, cst.Assign):
            parent = self._source.add(self._span(node), parent, "statement")
        parentheses = None
        if isinstance(node, cst.BaseExpression) and node.lpar and not isinstance(node, cst.Tuple | cst.GeneratorExp):
            # As in C++ they are a node of their own, so that they outlast an edit of what they hold.
            parent = parentheses = self._source.add(self._span(node.lpar[0], node.rpar[-1]), parent)
        code = self._codes[node] = self._source.add(self._span(node), parent)
        for child in self._children(node):
            self.read(child, code)
        self._expression(node, code)
        self._statement(node, code)
        if parentheses:
            parentheses.become("operation", "()", None, code)
            self._codes[node] = parentheses

    @staticmethod
    def _children(node: cst.CSTNode) -> Sequence[cst.CSTNode]:
        """Without the names that are no variables."""
        match node:
            case cst.Attribute() | cst.Arg() | cst.Index():
                return [node.value]
            case cst.Assign():
                return [*(each.target for each in node.targets), node.value]
            case cst.Import() | cst.ImportFrom():
                return []
        return node.children

    def _span(self, first: cst.CSTNode, last: cst.CSTNode | None = None) -> Span:
        """Of a node, or from one to another."""
        if isinstance(first, cst.Tuple | cst.GeneratorExp) and first.lpar:
            return self._span(first.lpar[0], first.rpar[-1])
        start, end = self._positions[first].start, self._positions[last or first].end
        return self._line_starts[start.line - 1] + start.column, self._line_starts[end.line - 1] + end.column

    def _expression(self, node: cst.CSTNode, code: Code) -> None:
        of = self._codes.__getitem__
        match node:
            case cst.Name() if node.value in _CONSTANTS:
                code.become("literal", "", _CONSTANTS[node.value])
            case cst.Name():
                code.become("name", node.value)
            case cst.Integer() | cst.SimpleString():
                with warnings.catch_warnings(), contextlib.suppress(SyntaxError, ValueError):
                    warnings.simplefilter("ignore")  # about the application's escapes
                    code.become("literal", "", node.evaluated_value)
            case cst.FormattedStringText() if not set(node.value) & set("\\{}"):
                code.become("literal", "", node.value)
            case cst.FormattedStringExpression(conversion=None, format_spec=None, equal=None):
                code.become("operation", "()", None, of(node.expression))
            case cst.FormattedString():
                code.become("operation", "f", None, *map(of, node.parts))
            case cst.Attribute():
                code.become("member", node.attr.value, ".", of(node.value))
            case cst.Tuple() | cst.List():
                code.become("sequence", "", None, *(of(_item_of(element)) for element in node.elements))
            case cst.Subscript(slice=[cst.SubscriptElement(slice=cst.Index(value=index))]):
                code.become("index", "", None, of(node.value), of(index))
            case cst.BinaryOperation():
                code.become("operation", _OPERATORS.get(type(node.operator), "?"), None, of(node.left), of(node.right))
            case cst.Call():
                inside = (self._span(node.whitespace_after_func)[1] + 1, code.end - 1)
                code.become("call", "", inside, of(node.func))
                for argument in node.args:
                    if argument.star:
                        code.keywords["*"] = of(argument)
                    elif argument.keyword:
                        code.keywords[argument.keyword.value] = of(argument.value)
                    else:
                        code.parts.append(of(argument.value))

    def _statement(self, node: cst.CSTNode, code: Code) -> None:
        of = self._codes.__getitem__
        if isinstance(node, _BRANCHES):
            code.form, code.value = "branch", "loop" if isinstance(node, cst.For | cst.While) else None
        match node:
            case cst.IndentedBlock() | cst.SimpleStatementSuite():
                code.form = "block"
            case cst.Expr():
                code.form = "statement"
            case cst.Assign():
                if len(node.targets) == 1:
                    code.become("assignment", "", None, of(node.targets[0].target), of(node.value))
                for each in node.targets:
                    self._define(of(each.target), of(node.value))
            case cst.AnnAssign() | cst.NamedExpr() if node.value:
                self._define(of(node.target), of(node.value))
            case cst.AugAssign():
                self._define(of(node.target), code)
            case cst.WithItem() if node.asname:
                self._define(of(node.asname.name), of(node.item))
            case cst.For() | cst.CompFor():
                element = Code(self._source, *of(node.iter).span, code, "element", parts=[of(node.iter)])
                self._define(of(node.target), element)
            case cst.Return() if node.value:
                code.become("return", "", None, of(node.value))
            case cst.ClassDef():
                code.become("class", node.name.value, None, *(of(base.value) for base in node.bases))
                of(node.name).become("other")
            case cst.FunctionDef():
                self._function(node, code)
            case cst.Global():
                code.become("other", "global", [each.name.value for each in node.names])
            case cst.Import() | cst.ImportFrom():
                self._import(node, code)

    def _function(self, node: cst.FunctionDef, code: Code) -> None:
        self._codes[node.name].become("other")
        declared = {name for inner in code.descendants() if inner.name == "global" for name in inner.value}
        code.become("function", node.name.value, declared)
        for parameter in (*node.params.posonly_params, *node.params.params, *node.params.kwonly_params):
            code.parts.append(self._codes[parameter.name])
            if parameter.default:
                code.keywords[parameter.name.value] = self._codes[parameter.default]
            if parameter.annotation:
                annotation = self._codes[parameter.annotation.annotation]
                self._define(code.parts[-1], Code(self._source, *annotation.span, code, "type", "", [annotation.name]))

    def _import(self, node: cst.Import | cst.ImportFrom, statement: Code) -> None:
        """`import a.b as c` gives c the module a.b, and `from a import b` gives b the member b of a."""
        statement.become("statement", "import")
        module = None
        if isinstance(node, cst.ImportFrom) and node.module:
            module = self._module(node.module, statement)
        if isinstance(node.names, cst.ImportStar):
            return
        for alias in node.names:
            if module:
                imported = self._source.add(self._span(alias.name), statement)
                imported.become("member", alias.evaluated_name, "import", module)
            else:
                imported = self._module(alias.name, statement)
            name = alias.evaluated_alias or alias.evaluated_name
            self._define(Code(self._source, *self._span(alias), statement, "name", name), imported)

    def _module(self, name: cst.BaseExpression, statement: Code) -> Code:
        module = self._source.add(self._span(name), statement)
        module.become("import", get_full_name_for_node(name) or "", module.span)
        return module

    def _define(self, target: Code, value: Code) -> None:
        if target.form != "sequence":
            self._source.definitions.append((target, value))
            return
        for position, part in enumerate(target.parts):
            index = Code(self._source, *part.span, target, "literal", value=position)
            self._define(part, Code(self._source, *value.span, target, "index", parts=[value, index]))


def _item_of(element: cst.BaseElement) -> cst.CSTNode:
    """With its star, if it stands for several."""
    return element if isinstance(element, cst.StarredElement) else element.value
