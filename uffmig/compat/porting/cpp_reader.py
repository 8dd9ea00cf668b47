"""C++ and CUDA sources, by tree-sitter. Macros are not expanded."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from tree_sitter import Node

from uffmig.compat.porting.code import Code, Form, ParseError, Source
from uffmig.compat.porting.preprocessor import for_version, parse, without_extensions
from uffmig.core.targets import Version

_NAMES = ("identifier", "type_identifier", "namespace_identifier", "field_identifier", "this")
_DECLARATIONS = ("declaration", "field_declaration", "parameter_declaration", "optional_parameter_declaration")
_FORMS: dict[str, Form] = {
    **dict.fromkeys(("translation_unit", "compound_statement"), "block"),
    **dict.fromkeys(("if_statement", "for_statement", "for_range_loop", "while_statement"), "branch"),
    **dict.fromkeys(("case_statement", "catch_clause", "conditional_expression"), "branch"),
    **dict.fromkeys(("preproc_if", "preproc_elif", "preproc_ifdef", "preproc_else"), "branch"),
    "expression_statement": "statement",
    "goto_statement": "goto",
}
_BRANCHES = {"for_statement": "loop", "for_range_loop": "loop", "while_statement": "loop", "case_statement": "case"}


def read_cpp(path: Path, content: bytes, version: Version | None) -> Source:
    """Branches of `#if` that this version of TensorRT would not compile are left out."""
    if b"\0" in content:
        raise ParseError(1, "It is not text of single bytes. If it is UTF-16, save it as UTF-8.")
    if b"\r" in content and b"\n" not in content:
        raise ParseError(1, "Its lines end in CR alone. Save it with LF or CRLF.")
    source = Source(path, "cpp", content.decode("latin-1"), "latin-1")
    _Reader(source).read(parse(for_version(without_extensions(content), version)), None)
    source.root.start, source.root.end = 0, len(content)
    return source


class _Reader:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._codes: dict[int, Code] = {}

    def read(self, node: Node, parent: Code | None) -> None:
        if node.type == "comment":
            self._source.comments.append((node.start_byte, node.start_byte + len(self._text(node).rstrip())))
            return
        if not (node.is_named or node.is_missing):
            return
        code = self._source.add((node.start_byte, node.end_byte), parent, _FORMS.get(node.type, "other"))
        self._codes[node.id], code.value = code, _BRANCHES.get(node.type)
        for child in node.children:
            self.read(child, code)
        if node.is_error or node.is_missing:
            code.form = "broken"
        elif not any(child.is_error or child.is_missing for child in node.children):
            self._expression(node, code)
            self._definition(node, code)

    def _text(self, node: Node | None) -> str:
        return self._source.text[node.start_byte : node.end_byte] if node else ""

    def _field(self, node: Node, name: str) -> Code:
        child = node.child_by_field_name(name)
        if child and child.id in self._codes:
            return self._codes[child.id]
        return Code(self._source, node.start_byte, node.start_byte, None)

    def _expression(self, node: Node, code: Code) -> None:
        sign = self._text(node.child_by_field_name("operator"))
        match node.type:
            case kind if kind in _NAMES:
                code.become("name", code.text, "")
            case "qualified_identifier":
                last = self._field(node, "name")
                scope = self._field(node, "scope")
                qualifiers = [scope.text]
                if last.form == "name":
                    qualifiers.append(last.value)
                code.become("name", last.name, "::".join(filter(None, qualifiers)))
                last.become("other")
                scope.become("qualifier" if scope.name[:1].isupper() else "other", scope.name)
            case "template_function" | "template_type":
                code.become("name", self._field(node, "name").name, "")
                self._field(node, "name").become("other")
            case "field_expression":
                code.become("member", self._field(node, "field").name, sign, self._field(node, "argument"))
                self._field(node, "field").become("other")
            case "call_expression":
                arguments = self._field(node, "arguments")
                inside = (arguments.start + 1, arguments.end - 1)
                code.become("call", "", inside, self._field(node, "function"), *arguments.children)
            case "compound_literal_expression":
                value = self._field(node, "value")
                code.become("call", "", (value.start + 1, value.end - 1), self._field(node, "type"), *value.children)
            case "initializer_list" | "argument_list":
                code.become("sequence", "", None, *code.children)
            case "subscript_expression" if len(self._field(node, "indices").children) == 1:
                code.become("index", "", None, self._field(node, "argument"), *self._field(node, "indices").children)
            case "binary_expression" | "pointer_expression":
                code.become("operation", sign, None, *code.children)
            case "parenthesized_expression":
                code.become("operation", "()", None, *code.children)
            case "number_literal" if _integer(code.text) is not None:
                code.become("literal", "", _integer(code.text))
            case "string_literal" if [child.type for child in node.named_children] == ["string_content"]:
                code.become("literal", "", self._source.readable(code.children[0].text))
            case "true" | "false" | "null":
                code.become("literal", "", {"true": True, "false": False}.get(node.type))

    def _definition(self, node: Node, code: Code) -> None:
        define = self._source.definitions.append
        match node.type:
            case "assignment_expression":
                code.become("assignment", "", None, self._field(node, "left"), self._field(node, "right"))
                is_plain = self._text(node.child_by_field_name("operator")) == "="
                define((code.parts[0], code.parts[1] if is_plain else code))
            case "update_expression":
                define((self._field(node, "argument"), code))
            case "field_initializer" if len(code.children) == 2:
                define((code.children[0], _only_part(code.children[1])))
            case "call_expression" if code.parts[0].form == "member" and len(code.parts) == 2:
                if code.parts[0].name == "reset":
                    define((code.parts[0].parts[0], code.parts[1]))
                if code.parts[0].name in ("push_back", "emplace_back"):
                    added = Code(self._source, *code.span, code, "sequence", parts=code.parts[1:])
                    define((code.parts[0].parts[0], added))
            case kind if kind in _DECLARATIONS:
                self._declare(node, code)
            case "enumerator" if node.child_by_field_name("value"):
                define((self._field(node, "name"), self._field(node, "value")))
            case "preproc_def" if node.child_by_field_name("value"):
                define((self._field(node, "name"), _macro_value(self._field(node, "value"))))
            case "for_range_loop":
                items = self._field(node, "right")
                self._declare(node, code, Code(self._source, *items.span, code, "element", parts=[items]))
            case "function_definition" | "lambda_expression":
                self._function(node, code)
            case "function_declarator" if not any(c.type in ("noexcept", "throw_specifier") for c in node.children):
                last = [child for child in node.children if child.type in ("parameter_list", "type_qualifier")][-1]
                name = self._field(node, "declarator").name
                code.become("signature", name, last.end_byte, *self._field(node, "parameters").children)
            case "return_statement" if code.children:
                code.become("return", "", None, code.children[0])
            case "class_specifier" | "struct_specifier" | "enum_specifier" if node.child_by_field_name("body"):
                clauses = [self._codes[child.id] for child in node.children if child.type == "base_class_clause"]
                bases = [base for clause in clauses for base in clause.children if base.form == "name"]
                code.become("class", self._field(node, "name").name, None, *bases)
            case "preproc_include":
                header = self._field(node, "path")
                name = header.text[1:-1].rpartition("/")[2]
                code.become("import", name, (header.end - 1 - len(name), header.end - 1))
            case "preproc_arg":
                code.become("macro", "", _expanded(code).codes)

    def _declare(self, node: Node, code: Code, element: Code | None = None) -> None:
        stated, define = self._field(node, "type"), self._source.definitions.append
        names = [inner.name for inner in stated.descendants() if inner.form == "name"]
        for declarator in node.children_by_field_name("declarator"):
            chain = list(_declarators(declarator))
            variable = self._codes.get(chain[-1].id)
            if variable is None or variable.form != "name":
                continue
            sign = "*" if any(link.type == "pointer_declarator" for link in chain) else ""
            define((variable, Code(self._source, *stated.span, code, "type", sign, names)))
            if element:
                define((variable, element))
            for owner, field in ((declarator, "value"), (node, "default_value")):
                if owner.child_by_field_name(field):
                    define((variable, _only_part(self._field(owner, field))))

    def _function(self, node: Node, code: Code) -> None:
        code.become("function", "", set())
        for link in _declarators(node):
            if link.type in ("function_declarator", "abstract_function_declarator"):
                code.name = self._field(link, "declarator").name or self._field(link, "declarator").text
                parameters = link.child_by_field_name("parameters")
                for parameter in parameters.named_children if parameters else ():
                    if parameter.type in _DECLARATIONS:
                        code.parts.append(self._codes[list(_declarators(parameter))[-1].id])
                return


def _declarators(node: Node | None) -> Iterator[Node]:
    """From the outside in, ending with the name."""
    while node:
        yield node
        if node.type == "reference_declarator":
            node = next(iter(node.named_children), None)
        else:
            node = node.child_by_field_name("declarator")


def _expanded(body: Code) -> Source:
    """A macro's body, read as a statement of its own."""
    source = Source(body.source.path, "cpp", f"{body.text}\n;", "latin-1")
    _Reader(source).read(parse(source.text.encode("latin-1")), None)
    return source


def _macro_value(body: Code) -> Code:
    """A number, a string or another name, if the body is no more than that."""
    codes = _expanded(body).codes
    inner = next((code for code in codes if code.form not in ("block", "statement") and code.name != "()"), codes[0])
    if inner.form not in ("name", "literal") or any(code.form == "broken" for code in codes):
        return Code(body.source, *body.span, body.parent)
    return Code(body.source, *body.span, body.parent, inner.form, inner.name, inner.value)


def _only_part(value: Code) -> Code:
    """`T x{y}` and `T x(y)` give x the value y."""
    return value.parts[0] if value.form == "sequence" and len(value.parts) == 1 else value


def _integer(text: str) -> int | None:
    try:
        return int(text.rstrip("uUlL"), 0)
    except ValueError:
        return None
